package election

import (
	"net/netip"
	"slices"
)

// pathEvidence is what a holder knows about one path.
type pathEvidence struct {
	// checked is when a standby's check last arrived, and used when a client from the LAN did.
	checked, used Time
	// Standbys have reported misses from missedSince to missedAt, with no arrival since.
	missedSince, missedAt Time
	// unsure is when a standby last reported that it cannot tell.
	unsure Time
	// filtered means that a client connected while checks failed, so failed checks prove nothing.
	filtered bool
}

func newPathEvidence(services Services) []pathEvidence {
	return slices.Repeat([]pathEvidence{{checked: longAgo, used: longAgo, missedSince: never, unsure: longAgo}}, len(services.Paths))
}

// contacts are a holder's proof that it is on the LAN.
type contacts struct {
	// lastClient is when a client on another host last connected, and lastContact when that or a peer did.
	lastClient, lastContact Time
	// busySince is when clients last began to connect after a pause.
	busySince Time
}

// Arrival is a handshake that a host on the LAN completed with this node's balancer.
type Arrival struct {
	At Time
	// Path is an index into Services.Paths.
	Path int
	// Check means that it was a standby's VIP check, not a client.
	Check bool
}

// Arrive reports an arrival. Report those that are waiting before any message.
func (m *Machine) Arrive(arrival Arrival) {
	hold := &m.hold
	if m.phase != holding || !hold.added || arrival.At < m.lastHolder.since {
		return
	}
	p := &hold.paths[arrival.Path]
	if arrival.Check {
		m.noteCheck(p, arrival.At)
	} else {
		p.used = arrival.At
		p.filtered = p.filtered || p.missedSince != never && m.isFresh(arrival.At)
		p.missedSince = never
		m.Served(arrival.At)
	}
	m.updateReachability()
}

func (m *Machine) noteCheck(p *pathEvidence, at Time) {
	p.checked, p.filtered, p.missedSince, m.hold.isolation.peersAtFault = at, false, never, false
	m.hadContact(at)
}

// isFresh is false for a client that may have waited in the kernel's accept queue during a pause.
func (m *Machine) isFresh(at Time) bool { return at-m.pausedAt > recentClientWindow }

// Served reports that a client on another host has connected.
func (m *Machine) Served(at Time) {
	hold := &m.hold
	if at-hold.lastClient > clientPause {
		hold.busySince = at
	}
	hold.lastClient = max(hold.lastClient, at)
	hold.isolation.peersAtFault = hold.isolation.peersAtFault || hold.isolation.unanswered > 0
	m.hadContact(at)
}

// hadContact notes proof that packets pass both ways between this host and the LAN.
func (m *Machine) hadContact(at Time) {
	m.hold.lastContact = max(m.hold.lastContact, at)
	m.hold.isolation.unanswered, m.isolated.ongoing = 0, false
}

func (hold *holdState) served() bool { return hold.lastClient != longAgo }

// alone means that nothing has shown yet that this holder is on the LAN at all.
func (hold *holdState) alone() bool { return hold.lastContact == longAgo }

// filteredSince returns when checks stopped on a path that admits clients but not peers. The same firewall
// probably explains any path whose checks had stopped by then, even if no client has used it.
func (m *Machine) filteredSince() Time {
	since := 2 * longAgo
	for _, p := range m.hold.paths {
		if p.filtered {
			since = max(since, p.checked+m.timing.fresh)
		}
	}
	return since
}

func (m *Machine) onReport(message *Message) {
	hold, report := &m.hold, message.Report
	if report == nil || report.Services != m.services.Digest || !m.isCurrent(message.Ticket) {
		return
	}
	if last := hold.reporters[message.From]; last.Boot == message.Boot && last.Seq >= message.Seq {
		return
	}
	if hold.reporters == nil {
		hold.reporters = map[netip.Addr]Ticket{}
	}
	hold.reporters[message.From] = Ticket{Boot: message.Boot, Seq: message.Seq}
	m.hadContact(m.now)
	for i, path := range m.services.Paths {
		// A standby that the routers prefer gets its own checks back. That counts only if this node's routers do not prefer this node.
		missed := report.Missed.has(path) || report.Unsure.has(path) && m.link.RouteIgnored
		switch p := &hold.paths[i]; {
		case report.Reached.has(path):
			m.noteCheck(p, m.now)
		// A server that is down refuses checks, which says nothing about the way to it.
		case report.Unsure.has(path) && !m.link.RouteIgnored, path.Local && m.self.NoBackend.Union(m.view.Pending).Has(path.Service):
			p.unsure = m.now
		case !missed, p.filtered:
		case m.now-p.checked < m.timing.fresh: // the fault is the reporter's
		case m.now-p.used < recentClientWindow, p.checked == longAgo && m.now-p.used < report.MissedFor:
			p.filtered = m.isFresh(p.used)
		default:
			p.missedSince, p.missedAt = min(p.missedSince, m.now), m.now
		}
	}
	m.updateReachability()
}

// updateReachability runs after every change to the evidence, and with each heartbeat while reports can expire.
func (m *Machine) updateReachability() {
	hold := &m.hold
	before := hold.unreachable
	hold.unreachable, hold.confirmed = ServiceSet{}, ServiceSet{}
	filtered := m.filteredSince()
	for i, path := range m.services.Paths {
		p := &hold.paths[i]
		if m.now-p.missedAt >= m.timing.fresh || p.checked <= filtered {
			p.missedSince = never
		}
		if p.missedSince != never {
			hold.unreachable.Add(path.Service)
			if p.missedAt-p.missedSince >= confirmMisses {
				hold.confirmed.Add(path.Service)
			}
		}
	}
	if lost := hold.unreachable.Without(before); !lost.IsZero() {
		m.logf("%s holds the VIP, and other nodes cannot connect%s through it", m.self.Name, m.services.describe("to", lost))
	}
	if regained := before.Without(hold.unreachable); !regained.IsZero() && m.now-hold.lastContact < m.timing.heartbeat {
		m.logf("%s accepts connections%s through the VIP again", m.self.Name, m.services.describe("to", regained))
	}
	if hold.unreachable != before {
		hold.nextHeartbeat = m.now
	}
	if !m.failedHold.services.IsZero() {
		if reach := m.ownReach(); m.failedHold.services.Within(reach.Reached.Union(reach.Unsure)) {
			m.failedHold = failedHold{}
		}
	}
}

// ownReach judges each service by its worst path.
func (m *Machine) ownReach() Reach {
	hold := &m.hold
	var checkable, unchecked, unknown ServiceSet
	filtered := m.filteredSince()
	for i, path := range m.services.Paths {
		checkable.Add(path.Service)
		if p := hold.paths[i]; m.now-p.checked >= m.timing.fresh {
			unchecked.Add(path.Service)
			provenByClient := p.checked <= filtered && m.now-hold.lastClient < clientProofTime
			if !provenByClient && m.now-max(p.used, p.unsure) >= m.timing.fresh {
				unknown.Add(path.Service)
			}
		}
	}
	return Reach{
		Reached:     checkable.Without(unchecked),
		Unreachable: hold.unreachable,
		Unsure:      unchecked.Without(unknown).Without(hold.unreachable),
	}
}

func (m *Machine) ownEvidence() *Evidence {
	hold := &m.hold
	age := func(at Time) Time {
		if at == longAgo {
			return 0
		}
		return max(m.now-at, 1)
	}
	// Clients that a holder attracts by announcing during a conflict must not decide that conflict.
	seen, at := hold.contacts, m.now
	if hold.conflict.suspicious {
		seen, at = hold.conflict.contacts, hold.conflict.suspectedAt
	}
	evidence := &Evidence{Services: m.services.Digest, Reach: m.ownReach(), ClientAge: age(seen.lastClient), ContactAge: age(seen.lastContact)}
	if at-seen.lastClient <= clientPause {
		evidence.BusyFor = age(seen.busySince)
	}
	return evidence
}
