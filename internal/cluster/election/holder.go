package election

import (
	"net/netip"
	"slices"
)

// tenure is one unbroken spell of holding the VIP.
type tenure struct {
	reason string
	// begun means that the address has been added.
	begun bool
	// firstSeq ties a request for a handover to this tenure.
	firstSeq uint64
	// renewing is when the Hold now under way was asked for.
	renewed, renewing   Time
	nextRenew, nextBeat Time
	renewFailures       int
	// served means that a client on another host has connected.
	served bool
	probes uint64

	starvedSince, nextResign Time
	// Another holder's heartbeats came from rivalSince to rivalHeard.
	rivalSince, rivalHeard Time

	announcer announcer
	conflict  conflict
	handover  handover
}

// farewell is why, and to whom, the VIP is being let go.
type farewell struct {
	reason    string
	contested bool
	successor netip.Addr
	token     uint64
	// cause is the successor's reason for holding.
	cause string
}

func (m *Machine) take(reason string) {
	m.phase, m.promise = holding, promise{}
	m.tenure = tenure{
		reason: reason, renewed: m.now, starvedSince: never, rivalHeard: longAgo,
		conflict: conflict{askedAt: longAgo, defendedAt: longAgo, next: never},
	}
	m.renew()
}

func (m *Machine) renew() {
	m.tenure.renewing, m.tenure.nextRenew = m.now, m.now+renewInterval
	m.do(Action{Op: Hold})
}

// Held reports the result of a Hold.
func (m *Machine) Held(now Time, err error) {
	m.advance(now)
	t := &m.tenure
	if m.phase != holding {
		return
	}
	if err != nil {
		m.failed("cannot hold the VIP", err)
		t.renewFailures++
		t.nextRenew = now + retryInterval
		if !t.begun || t.renewFailures >= faultLimit {
			m.letGo(farewell{reason: "it cannot hold the address"})
		}
		return
	}
	t.renewed, t.renewFailures = t.renewing, 0
	if t.begun {
		return
	}
	t.begun, t.firstSeq = true, m.seq
	m.term++
	m.transitions++
	m.standby.cold = false
	m.leader = leader{address: m.view.Self, name: m.self.Name, boot: m.config.Boot, reason: t.reason, since: now, heard: longAgo}
	m.rerank()
	// Clients are woken only once they know where to answer.
	t.announcer.urgent = true
	m.reannounce()
	m.tickAnnouncer()
	m.beat()
	m.do(Action{Op: Wake})
	m.notef("%s took the VIP: %s", m.self.Name, t.reason)
}

// Served reports that a client on another host has connected since the claim.
func (m *Machine) Served() { m.tenure.served = true }

func (m *Machine) beat() {
	t := &m.tenure
	t.nextBeat = m.now + m.timing.heartbeat
	m.broadcast(Message{
		Kind: Heartbeat, MAC: m.link.MACs[0], Probes: t.probes,
		HeldFor: m.now - m.leader.since, Reason: t.reason,
	})
}

func (m *Machine) tickHolder() {
	t := &m.tenure
	if !t.begun {
		return
	}
	// A heartbeat goes with each renewal, so that the two share a wake-up.
	renewing := m.due(t.nextRenew)
	if renewing || m.due(t.nextBeat) {
		m.beat()
	}
	if renewing {
		m.renew()
	}
	m.tickConflict()
	m.tickAnnouncer()
	if t.handover.active() {
		m.tickHandover()
	} else {
		m.tickResignation()
	}
}

func (m *Machine) holderLinkChanged(moved bool) {
	switch {
	case !m.link.Up:
		m.letGo(farewell{reason: "its link is down"})
	case m.link.Leased < len(m.config.VIPs) && m.tenure.renewFailures == 0:
		m.notef("%s put the VIP back: something on the host removed it", m.self.Name)
		m.renew()
		m.reannounce()
	case moved:
		m.reannounce()
	}
}

// tickResignation has the few reasons for which a live holder looks for a successor.
func (m *Machine) tickResignation() {
	t := &m.tenure
	if m.self.Serving || !slices.ContainsFunc(m.view.Nodes, func(n Node) bool { return n.Alive && n.Serving }) {
		t.starvedSince = never
	} else {
		t.starvedSince = min(t.starvedSince, m.now)
	}
	var wanted func(Node) bool
	var cause string
	switch {
	case t.announcer.failures >= faultLimit:
		wanted, cause = willing, "cannot announce it"
	case m.self.Drained:
		wanted, cause = willing, "is drained"
	case m.now >= t.starvedSince+starvedLimit:
		wanted, cause = func(n Node) bool { return n.Serving && willing(n) }, "reaches no serving backend"
	default:
		m.due(t.starvedSince + starvedLimit)
		return
	}
	if m.due(t.nextResign) {
		t.nextResign = m.now + resignRetry
		m.startHandover(m.candidates(wanted), cause)
	}
}

func (m *Machine) letGo(why farewell) {
	m.phase, m.farewell = releasing, why
	m.do(Action{Op: Release})
}

// Released reports the result of a Release.
func (m *Machine) Released(now Time, err error) {
	m.advance(now)
	why := m.farewell
	if err != nil {
		// The lease will end it. Until then the successor must probe like any other.
		m.failed("cannot remove the VIP", err)
	} else if why.successor.IsValid() {
		// Twice, since a lost grant costs the clients a whole failover.
		for range 2 {
			m.send(why.successor, Message{Kind: Grant, Token: why.token, Reason: why.cause})
		}
	}
	if m.tenure.begun {
		if !why.successor.IsValid() {
			m.broadcast(Message{Kind: Vacated, Reason: why.reason, Contested: why.contested})
		}
		m.transitions++
		m.leader.gone = true
		m.do(Action{Op: Evict})
		m.notef("%s let go of the VIP: %s", m.self.Name, why.reason)
	}
	m.standby.cold = m.standby.cold || why.contested
	m.standBy()
	if m.tenure.renewFailures > 0 {
		m.standby.notBefore = now + slowProbe
	}
	switch {
	case m.stopping:
		m.phase = stopped
	case !m.fit():
		m.phase = unfit
	}
}
