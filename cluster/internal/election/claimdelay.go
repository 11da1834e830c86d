package election

// claimDelay applies to a node that took a live holder for dead because its own IP was broken. Until it gets an
// answer from that holder, it also waits for the holder's announcements to stop before it claims.
type claimDelay struct {
	// holderMAC is the holder that turned out to be alive. An isolated node waits for any holder.
	holderMAC   MAC
	announced   answer
	announcedAt Time
	// backoff ends the delay, since the fault may have been the holder's after all.
	backoff
}

// startClaimDelay runs after every release. Even after a handover, the holder that
// this node took for dead may be alive.
func (m *Machine) startClaimDelay(why releaseInfo) {
	delay, holderMAC := &m.claimDelay, why.rival
	if why.successor.IsValid() {
		holderMAC = m.hold.replacedHolder
	}
	if holderMAC == (MAC{}) && !why.isolated || m.routed() {
		return
	}
	if holderMAC != delay.holderMAC {
		*delay = claimDelay{holderMAC: holderMAC, announced: answer{mac: holderMAC}, announcedAt: longAgo}
	}
	if why.contested || why.isolated || m.now-m.hold.isolation.claimed < claimDelayTime || m.now-m.hold.rivalHeard < claimDelayTime {
		delay.announcedAt = m.now
	}
	if why.isolated && m.now-m.hold.isolation.claimed >= claimDelayTime {
		delay.announcedAt -= isolationGrace
	}
	delay.start(m.now, FirstBackoff)
}

// claimDelayUntil is later for a node that was just isolated, since the fault is more likely its own.
func (m *Machine) claimDelayUntil() Time {
	switch {
	case m.now >= m.claimDelay.until:
		return longAgo
	case m.isolated.ongoing && m.now-m.isolated.since > holderMemory && m.anyCandidate(anyNode):
		return longAgo // without working IP, that peer would be missing by now
	case m.isolated.ongoing && m.now-m.isolated.since < recoveryTime:
		return m.claimDelay.announcedAt + claimDelayTime + isolationExtraDelay
	case m.isolated.ongoing, m.claimDelay.holderMAC != MAC{}:
		return m.claimDelay.announcedAt + claimDelayTime
	default:
		return longAgo
	}
}

// reachedVIP runs after any answer to a connect. The answer may have come from a third node.
func (m *Machine) reachedVIP() {
	m.isolated.ongoing = false
	if !m.hearsHolder() || m.lastHolder.mac == m.claimDelay.holderMAC {
		m.claimDelay.holderMAC = MAC{}
	}
}
