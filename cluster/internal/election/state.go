package election

import "net/netip"

// State is what a Machine knows, for status.
type State struct {
	Holding, Stopped bool
	// Holder is unset unless this node holds the VIP, hears the node that does, or heard
	// it recently and still gets answers from its kernel.
	Holder       netip.Addr
	HolderName   string
	HolderReason string
	HolderSince  Time
	// Heard means that the holder's heartbeats arrive.
	Heard  bool
	Ticket Ticket
	// InUse is the VIP for which something answered the latest probe. InUseBy is the MAC
	// that answered, and is unset for an answer by TCP.
	InUse   netip.Addr
	InUseBy MAC
	// HolderUnreachable means that the holder is heard, but connects to the VIP fail.
	HolderUnreachable bool
	// Silent means that the holder's heartbeats have stopped for longer than a stall explains.
	Silent bool
	// Alone means that this node holds the VIP, but may only be cut off from the real holder.
	Alone bool
	// Found is the result of this node's own probe test. ProbeHandling may add those of other members.
	Found, ProbeHandling ProbeHandling
	// Reach is that of the holder. Unconfirmed has the services that a standby should have checked and has not.
	Reach       Reach
	Unconfirmed ServiceSet
	// UnreachableServices has the services for which this node is known not to accept connections.
	UnreachableServices ServiceSet
	Unsteady            bool
	// ClaimDelayed means that this node delays its claim, since it has taken the VIP from a live holder before.
	ClaimDelayed bool
	Fault        string
	Transitions  uint64
	// Route is what this node announces on a routed network. RouteFaulty means that it cannot, or could not a moment ago.
	Route       Preference
	RouteFaulty bool
}

// State returns what the machine knew at its latest input.
func (m *Machine) State() State {
	state := State{
		Holding:     m.phase == holding && m.hold.added,
		Stopped:     m.phase == stopped && !m.route.present,
		Heard:       m.phase != holding && m.hearsHolder(),
		Fault:       m.fault.text,
		Transitions: m.transitions,
		Route:       m.route.sent,
		RouteFaulty: m.now < m.route.faultUntil,
		Ticket:      Ticket{Boot: m.lastHolder.boot, Seq: m.lastHolder.seq},
	}
	if m.config.Ask != AskByTCP {
		state.Found, state.ProbeHandling = m.probeTest.found, m.probeHandling()
	}
	state.UnreachableServices, state.Unsteady, state.ClaimDelayed = m.unreachable(), m.unsteady(m.self), m.now < m.claimDelayUntil()
	state.HolderUnreachable = state.Heard && m.rank == 0 && m.lastHolder.misses >= connectMisses
	if found := m.standby.answer; m.isStandby() && m.standby.inUse {
		state.InUse, state.InUseBy = m.config.VIPs[found.vip], found.mac
	}
	recently := m.isStandby() && !m.lastHolder.released && !m.standby.unknownHost && m.now-m.lastHolder.heard < max(holderMemory, m.config.FailoverTime)
	if state.Holding || state.Heard || recently {
		state.Holder, state.HolderName = m.lastHolder.address, m.lastHolder.name
		state.HolderReason, state.HolderSince = m.lastHolder.reason, m.lastHolder.since
	}
	checked := false
	switch {
	case state.Holding:
		state.Ticket.Seq, state.Alone = m.seq, m.mayBeCutOff()
		state.Reach, checked = m.ownReach(), m.anyCandidate(func(n Node) bool { return n.Checks })
	case state.Holder.IsValid():
		state.Silent = m.now-m.lastHolder.heard >= m.timing.fresh
		state.Reach, checked = m.holderReach(), m.isStandby() && m.holderAnswersChecks()
	}
	if checked {
		state.Unconfirmed = m.services.All().Without(state.Reach.Reached).Without(state.Reach.Unreachable).Without(state.Reach.Unsure)
	}
	return state
}
