package election

import "net/netip"

// State is what a Machine knows, for status.
type State struct {
	Holding, Stopped bool
	// Holder is unset unless this node holds the VIP, hears the node that does,
	// or heard it lately and still gets answers from its kernel.
	Holder       netip.Addr
	HolderName   string
	HolderReason string
	HolderSince  Time
	// Heard means that the holder's heartbeats arrive.
	Heard  bool
	Ticket Ticket
	// InUse is the VIP for which something answered the latest probe, from
	// InUseBy unless that was a connect.
	InUse   netip.Addr
	InUseBy MAC
	// Unreachable means that the holder is heard, but connects to the VIP fail.
	Unreachable bool
	// ProxyARP and ProbesDropped mean that probes do not reach the holder, and are answered or not.
	ProxyARP, ProbesDropped bool
	Fault                   string
	Transitions             uint64
}

// State returns what the machine knew at its latest input.
func (m *Machine) State() State {
	state := State{
		Holding:     m.phase == holding && m.tenure.begun,
		Stopped:     m.phase == stopped,
		Heard:       m.phase != holding && m.hearsLeader(),
		Fault:       m.fault.text,
		Transitions: m.transitions,
		Ticket:      Ticket{Boot: m.leader.boot, Seq: m.leader.seq},
	}
	if m.audit.strikes >= auditStrikes && !m.config.AskByTCP {
		state.ProxyARP, state.ProbesDropped = m.audit.proxied, !m.audit.proxied
	}
	state.Unreachable = state.Heard && m.rank == 0 && m.leader.misses >= reachMisses
	watching := m.phase == waiting || m.phase == probing
	if found := m.standby.answer; watching && m.standby.refused {
		state.InUse, state.InUseBy = m.config.VIPs[found.vip], found.mac
	}
	lately := watching && !m.leader.gone && !m.standby.stranger && m.now-m.leader.heard < max(holderMemory, m.config.FailoverTime)
	if state.Holding || state.Heard || lately {
		state.Holder, state.HolderName = m.leader.address, m.leader.name
		state.HolderReason, state.HolderSince = m.leader.reason, m.leader.since
	}
	if state.Holding {
		state.Ticket.Seq = m.seq
	}
	return state
}
