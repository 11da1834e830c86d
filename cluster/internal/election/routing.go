package election

import "time"

// Routing says whether routers bring the clients, and which nodes then announce a route to the VIP.
// Nothing is probed or announced by ARP or NDP there, and Settings.Ask must be AskByTCP.
type Routing int

// The kinds of routing.
const (
	NotRouted Routing = iota
	// HolderRoutes is for routes that cannot carry a Preference.
	HolderRoutes
	// AllRoute makes the standbys keep the VIP too, and announce worse routes.
	AllRoute
)

// Preference ranks the nodes' routes. Apart from Withdrawn, lower is better.
type Preference int

// The preferences.
const (
	Withdrawn Preference = iota
	// Outbidding is a new holder's, while the routers may still have the last holder's route.
	Outbidding
	Preferred
	// Doubtful is that of a holder that may only be cut off, and so must take no client from the real one when it returns.
	Doubtful
	// Backup is the successor's. Each further standby adds one.
	Backup
)

const (
	// routeOverlap is how long a holder keeps its route after a handover, so that the routers are never without one.
	routeOverlap = time.Second
	// routeLinger is how long the VIP stays after its route is withdrawn, for the packets that routers still send.
	routeLinger = 500 * time.Millisecond
	// routePatience lets a fault that all nodes share reach them all, before the holder looks for a successor.
	routePatience = 400 * time.Millisecond
	// routeRecovery is longer than the holder needs to connect to a router that has come back for everyone.
	routeRecovery = 3 * time.Second
	// lackPatience outlasts the differences between the nodes' health checks.
	lackPatience = 3 * time.Second
)

// routeState is what this node announces. It outlasts the phases.
type routeState struct {
	// sent and present are those of the latest Route.
	sent      Preference
	present   bool
	nextRenew Time
	// keepUntil is when the VIP leaves this host.
	keepUntil Time
	// joined means that this cluster is known to have the VIPs. Until then they may be someone else's.
	joined      bool
	outbidUntil Time
	// After a release, the route stays until overlapUntil. It is withdrawn until evictAt, since a router
	// that has chosen it may not be offered a better one.
	overlapUntil, evictAt Time
	// failingSince is when Link.CannotAnnounce was set, and faultUntil when this node stops counting as faulty.
	failingSince, faultUntil Time
	lackingSince             Time
}

func newRouteState() routeState {
	return routeState{evictAt: never, failingSince: never, lackingSince: never}
}

func (m *Machine) routed() bool { return m.config.Routing != NotRouted }

// isBefore reports whether a time is still to come, and then asks to be woken for it.
func (m *Machine) isBefore(at Time) bool { return m.now < at && !m.due(at) }

func (m *Machine) tickRoute() {
	r := &m.route
	if m.due(r.evictAt) {
		r.evictAt = never
		m.do(Action{Op: Evict})
	}
	m.isBefore(r.faultUntil)
	wanted := m.wantedPreference()
	if wanted != Withdrawn {
		r.keepUntil = never
	} else if r.keepUntil == never {
		r.keepUntil = m.now + routeLinger
	}
	// The first Route is due at once, and removes what an earlier run has left.
	if present := m.isBefore(r.keepUntil); wanted != r.sent || present != r.present || m.due(r.nextRenew) {
		if r.sent, r.present, r.nextRenew = wanted, present, never; present {
			r.nextRenew, m.fired = m.now+renewInterval, true
		}
		m.do(Action{Op: Route, Preference: wanted, Present: present})
	}
}

func (m *Machine) wantedPreference() Preference {
	switch r := &m.route; {
	case m.phase == releasing:
		return r.sent
	case m.phase == holding && (m.hold.alone() || m.now < r.faultUntil):
		return Doubtful
	case m.phase == holding && m.isBefore(r.outbidUntil):
		return Outbidding
	case m.phase == holding, m.isBefore(r.overlapUntil):
		return Preferred
	case m.config.Routing != AllRoute || !m.isStandby() || !r.joined || r.evictAt != never || m.servesLess():
		return Withdrawn
	case r.sent == Withdrawn && !m.view.Pending.IsZero():
		return Withdrawn
	case m.lastHolder.boot == 0:
		return max(r.sent, Backup) // after a restart, its place is not known until the holder is heard
	default:
		return Backup + Preference(m.rank)
	}
}

// servesLess reports whether the holder serves a service that this node would not. Where
// nobody serves it, as before the first apiserver starts, the route stays.
func (m *Machine) servesLess() bool {
	r, holder := &m.route, m.view.node(m.lastHolder.address)
	if !holder.Alive || m.lastHolder.released || m.unserved(m.self).Within(m.unserved(holder)) {
		r.lackingSince = never
		return false
	}
	// The clients on this host are reset when the VIP leaves it, and may be using another service.
	r.lackingSince = min(r.lackingSince, m.now)
	return r.sent == Withdrawn || m.self.NoBackend == m.services.All() || !m.isBefore(r.lackingSince+lackPatience)
}

// routeTaken runs when this node takes the VIP. A claim follows silence, and anything else a grant or a restart.
func (m *Machine) routeTaken(claimed bool) {
	r := &m.route
	if r.evictAt != never {
		m.do(Action{Op: Evict}) // the holder in between has reset those clients, and this node has not seen it
	}
	r.joined, r.overlapUntil, r.evictAt = true, longAgo, never
	switch {
	case m.lastHolder.boot == 0:
	case claimed:
		r.outbidUntil = m.now + m.config.RouteLifetime + routeOverlap
	default:
		r.outbidUntil = m.now + routeOverlap + routeLinger
	}
}

// routeReleased puts the eviction off, since a client that reconnects at once would come back here.
func (m *Machine) routeReleased(why releaseInfo) {
	r := &m.route
	if r.overlapUntil = m.now; why.successor.IsValid() && r.sent != Doubtful {
		r.overlapUntil += routeOverlap
	}
	r.evictAt = r.overlapUntil + routeLinger
}

func (m *Machine) noteRouteFault(failing bool) {
	switch r := &m.route; {
	case failing:
		r.failingSince, r.faultUntil = min(r.failingSince, m.now), never
	case r.failingSince != never:
		r.failingSince, r.faultUntil = never, m.now+routeRecovery
	}
}

// cannotAnnounce reports whether a holder should look for a successor that can.
func (m *Machine) cannotAnnounce() bool {
	return m.hold.announcer.failures >= faultLimit || !m.isBefore(m.route.failingSince+routePatience)
}

// vouchFor runs after each heartbeat of the holder that this node follows. A holder that
// has had no contact learns from the report that it is not the one that is cut off. Its first heartbeat
// gets none: if both nodes have only just returned, the real holder must have time to contest it.
func (m *Machine) vouchFor(heartbeat *Message) {
	m.route.joined = heartbeat.VIPs == m.digest
	if heartbeat.Evidence != nil && heartbeat.Evidence.ContactAge == 0 && m.now-m.lastHolder.firstHeard >= m.timing.heartbeat/2 {
		m.send(heartbeat.From, Message{Kind: Reported, Ticket: Ticket{Boot: heartbeat.Boot, Seq: heartbeat.Seq}, Report: &Report{Services: m.services.Digest}})
	}
}
