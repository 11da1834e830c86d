package election

import (
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/internal/events"
)

// hostWatch is how a holder finds that a member's host has died. The standard of proof is
// that for a holder's death: its kernel answers neither TCP nor ARP. A third host, the
// witness, must answer meanwhile, or it may be this node that is cut off.
type hostWatch struct {
	hosts map[netip.Addr]*watchedHost
	// witnessed is when any host last answered, and witnessesAsked when they were last all asked.
	witnessed, witnessesAsked Time
	// cutOffAt is when no witness could last be found.
	cutOffAt Time
}

type watchedHost struct {
	// alive is false until it has answered or joined, and again once its death is reported.
	alive bool
	// replaced marks the holder that this node took the VIP from, whose death is all but proven.
	replaced bool
	next     Time
	// pings counts those since its last answer, and witnessed those that a witness vouched for.
	pings, witnessed int
	// suspectedAt is when the first of them was found to be unanswered.
	suspectedAt Time
	// probing counts the ARP or NDP probes that have no result yet.
	probing int
}

// startHostWatch begins to watch the members. replaced is the holder that went silent, if any.
func (m *Machine) startHostWatch(replaced netip.Addr) {
	m.hold.hostWatch = hostWatch{hosts: map[netip.Addr]*watchedHost{}, witnessed: longAgo, witnessesAsked: longAgo, cutOffAt: longAgo}
	if replaced.IsValid() && replaced != m.view.Self {
		m.hold.hostWatch.hosts[replaced] = &watchedHost{alive: true, replaced: true}
	}
}

func (m *Machine) tickHostWatch() {
	w := &m.hold.hostWatch
	for _, node := range m.view.Nodes {
		if node.Address == m.view.Self {
			continue
		}
		host := w.hosts[node.Address]
		if host == nil {
			host = &watchedHost{alive: node.Alive}
			w.hosts[node.Address] = host
		}
		// After a pause, what led to the claim is too old to count as proof.
		host.replaced = host.replaced && m.pausedAt <= m.lastHolder.since
		if host.pings > 1 && m.pausedAt >= host.suspectedAt {
			host.pings, host.witnessed = 0, 0
		}
		// A first ping goes with the last heartbeat before it is due, so that they share a wake-up.
		if next := m.hold.nextHeartbeat; host.pings == 0 && next == m.now+m.timing.heartbeat && host.next < next {
			host.next = m.now
		}
		if (host.witnessed < deathProbes || host.probing == 0) && m.due(max(host.next, m.nextHostProbe(node.Address, host))) {
			m.askHost(node, host)
		}
	}
	if len(w.hosts) > 2*len(m.view.Nodes) {
		m.startHostWatch(netip.Addr{}) // forget the members that have gone
	}
}

func (m *Machine) askHost(node Node, host *watchedHost) {
	w, gap := &m.hold.hostWatch, m.timing.pingGap
	switch {
	case !host.alive:
		host.next = m.now + slowProbe
		m.do(Action{Op: PingAllPorts, To: node.Address})
		return
	case host.replaced && host.pings == deathPings, host.witnessed == deathProbes:
		*host = watchedHost{next: m.now + slowProbe}
		m.logAbout(events.Member(node.Name, events.Missing), "%s is missing: its host has stopped answering", node.Name)
		m.do(Action{Op: HostDied, To: node.Address})
		return
	case host.pings == deathPings+witnessPatience:
		if !m.isWitnessed(host) {
			w.cutOffAt = m.now
		}
		host.pings, host.witnessed, host.next = 0, 0, m.now+slowProbe
		return
	case host.replaced:
		gap /= 3
	}

	if host.pings++; host.pings == 1 {
		host.next = m.now + gap
		m.do(Action{Op: Ping, To: node.Address})
		return
	}
	m.do(Action{Op: PingAllPorts, To: node.Address}) // the gossip port may be blocked
	switch {
	case host.pings == 2:
		host.suspectedAt = m.now
		fallthrough
	case !m.isWitnessed(host):
		m.askWitnesses()
	case m.now-w.cutOffAt > cutOffRecovery && !host.replaced:
		// A firewall may drop new connections and pass the open ones.
		if host.witnessed++; host.witnessed == deathProbes {
			gap = m.timing.lastWait
		}
		if m.trustsAnswers() {
			host.probing++
			m.spendOn(node.Address)
			m.do(Action{Op: ProbeHost, To: node.Address, Wait: gap})
		}
	}
	host.next = m.now + gap
}

// nextHostProbe returns when the ARP budget has room for the probe that is next for a host, if one is.
func (m *Machine) nextHostProbe(address netip.Addr, host *watchedHost) Time {
	if !address.Is4() || host.replaced || host.pings < 2 || host.witnessed == deathProbes || !m.isWitnessed(host) {
		return longAgo
	}
	return m.budget.freeAt(claimLimit)
}

// isWitnessed counts a contact through the VIP only if that is on the members' network.
func (m *Machine) isWitnessed(host *watchedHost) bool {
	return m.hold.hostWatch.witnessed >= host.suspectedAt || !m.link.PeersElsewhere && m.hold.lastContact >= host.suspectedAt
}

// askWitnesses pings the members that still answer. If there are none, it asks the clients' hosts.
func (m *Machine) askWitnesses() {
	w := &m.hold.hostWatch
	if m.now-w.witnessesAsked < m.timing.pingGap/2 {
		return
	}
	first := m.now-w.witnessesAsked > slowProbe/2
	w.witnessesAsked = m.now
	answering := slices.DeleteFunc(slices.Clone(m.view.Nodes), func(node Node) bool {
		host := w.hosts[node.Address]
		return host == nil || !host.alive || host.pings > 0
	})
	for _, node := range answering[:min(len(answering), witnessLimit)] {
		m.do(Action{Op: PingAllPorts, To: node.Address})
	}
	if len(answering) > 0 || !m.hold.served() || m.link.PeersElsewhere {
		return
	}
	m.do(Action{Op: PingClients})
	if first && m.trustsAnswers() && m.nextSendTime(0, repeatLimit) <= m.now {
		m.spendOn(m.config.VIPs[0])
		m.do(Action{Op: ProbeClient, Wait: m.timing.pingGap})
	}
}

// Pinged reports how a connect of Ping, PingAllPorts or PingClients ended.
func (m *Machine) Pinged(now Time, address netip.Addr, outcome Outcome) {
	m.advance(now)
	if m.phase != holding || outcome == Silent {
		return
	}
	w := &m.hold.hostWatch
	if outcome != Untried {
		w.witnessed = now
	}
	// A ping that could not be sent proves no death.
	if host := w.hosts[address]; host != nil && (host.alive || outcome != Untried) {
		*host = watchedHost{alive: true, next: now + m.timing.pingInterval}
	}
}

// HostProbed reports the result of a ProbeHost or a ProbeClient.
func (m *Machine) HostProbed(now Time, address netip.Addr, answered bool) {
	m.advance(now)
	if m.phase != holding {
		return
	}
	w := &m.hold.hostWatch
	if answered {
		w.witnessed = now
	}
	if host := w.hosts[address]; host != nil && host.probing > 0 {
		if host.probing--; answered {
			// Only ARP finds it, so ask less often.
			*host = watchedHost{alive: true, next: now + slowProbe}
		}
	}
}
