package election

// announcer spreads rounds of announcements over the ARP budget. A round has
// the request form for every VIP, then the reply form for every IPv4 one.
type announcer struct {
	// round counts the rounds since the last reason to announce.
	round int
	next  Time
	// pending lists the frames of this round that have not been sent yet.
	pending []Action
	// urgent marks the round that follows a claim.
	urgent bool
	// failures counts the rounds in a row in which a frame could not be sent.
	failures int
	failed   bool
}

// reannounce starts the quick rounds over. A round under way is finished
// first, so that frequent reasons cannot starve the last VIPs.
func (m *Machine) reannounce() {
	m.hold.announcer.round, m.hold.announcer.next = 0, m.now
}

func (a *announcer) retry(now Time) {
	if !a.failed {
		a.failures++
	}
	a.failed, a.round, a.next = true, 0, now+retryInterval
}

func (m *Machine) tickAnnouncer() {
	a := &m.hold.announcer
	if m.routed() {
		m.tickRoute()
		return
	}
	if m.hold.conflict.confirmed || m.isYielding() {
		return // keep the ARP budget for the conflict; only the winner announces
	}
	if len(a.pending) == 0 && m.due(max(a.next, m.safeToAnnounce())) {
		m.startRound()
	}
	kept := a.pending[:0]
	for _, frame := range a.pending {
		sendAt := m.nextRoutineSendTime(frame.VIP, repeatLimit)
		if a.urgent {
			sendAt = m.nextSendTime(frame.VIP, claimLimit)
		}
		if m.due(sendAt) {
			m.transmit(frame.Op, frame.VIP)
			a.next = max(a.next, m.now+1) // the next round must know whether this one failed
		} else {
			kept = append(kept, frame)
		}
	}
	a.pending, a.urgent = kept, a.urgent && len(kept) > 0
}

func (m *Machine) startRound() {
	a := &m.hold.announcer
	for vip := range m.config.VIPs {
		a.pending = append(a.pending, Action{Op: Announce, VIP: vip})
	}
	for vip, address := range m.config.VIPs {
		if address.Is4() {
			a.pending = append(a.pending, Action{Op: AnnounceReply, VIP: vip})
		}
	}
	if !a.failed {
		a.failures = 0
	}
	a.failed, a.next = false, m.now+announceInterval
	if a.round < len(announceGaps) {
		a.next = m.now + announceGaps[a.round]
		a.round++
	}
}

// safeToAnnounce makes a holder that may be cut off probe before it announces. Once its link
// is back, an announcement would draw clients away from the real holder.
func (m *Machine) safeToAnnounce() Time {
	a, c := &m.hold.announcer, &m.hold.conflict
	switch {
	case a.urgent || !m.mayBeCutOff() || !m.probesArrive():
		return longAgo
	case m.now-c.askedAt <= m.timing.probeGap:
		return c.askedAt + m.timing.lastWait
	case c.suspicious:
		return never
	}
	c.next = min(c.next, max(a.next, m.now))
	m.due(max(c.next, m.nextRoutineSendTime(c.vip, rivalProbeLimit)))
	return never
}
