package election

// contestAge is how many messages this node may have sent since the heartbeat that a Contest answers.
const contestAge = 16

// contest answers another holder's heartbeat on a routed network, where no probe can
// find a second holder. The answer quotes the heartbeat, so it cannot be replayed later.
func (m *Machine) contest(heartbeat *Message) {
	m.noteRival()
	m.send(heartbeat.From, Message{
		Kind: Contest, Ticket: Ticket{Boot: heartbeat.Boot, Seq: heartbeat.Seq},
		Preference: m.wantedPreference(), HeldFor: m.now - m.lastHolder.since, Evidence: m.ownEvidence(),
	})
	// A rival that does not yield cannot receive this higher term either, so the standbys will follow this node.
	if m.now-m.hold.rivalSince > conflictRound {
		m.term = max(m.term, heartbeat.Term+1)
	}
}

func (m *Machine) noteRival() {
	if m.now-m.hold.rivalHeard > max(slowProbe, 2*m.timing.heartbeat) {
		m.hold.rivalSince = m.now
	}
	m.hold.rivalHeard = m.now
}

// onContest leaves the VIP to the holder with the better route, since the routers have sent the clients there.
func (m *Machine) onContest(rival *Message) {
	if !m.routed() || !m.isCurrent(rival.Ticket) || m.seq-rival.Ticket.Seq > contestAge {
		return
	}
	m.noteRival()
	own, v := m.wantedPreference(), m.compareWith(rival)
	var because string
	switch {
	case rival.Preference > own:
		return
	case rival.Preference < own:
		because = "its route is better"
	case v.yields:
		because = "clients now use that node"
	case (!v.keeps || m.now-m.hold.rivalSince > conflictLimit) && rival.From.Less(m.view.Self):
		because = "the lower address keeps it"
	default:
		return
	}
	why := releaseInfo{reason: v.name + " holds it too, and " + because, contested: true, cutOff: m.hold.alone()}
	if why.cutOff {
		why.reason = "it was cut off; " + why.reason
	}
	m.release(why)
}
