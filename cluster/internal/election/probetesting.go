package election

import "slices"

// ProbeHandling is what the network does with ARP or NDP probes. The zero value means that it delivers them.
type ProbeHandling struct {
	// Answers means that the network answers them itself (proxy ARP), and would do so for a dead holder.
	Answers bool
	// Drops means that the network drops them, which would allow two holders.
	Drops bool
}

// probeTest finds out what the network does with probes, by probing a holder that is known to be alive.
type probeTest struct {
	next, restarted Time
	waiting         bool
	// probes and announcements are the holder's counts from before the test. answers
	// counts the answers with the holder's MAC since then.
	probes, announcements, answers uint64
	// disturbed means that another host answered too.
	disturbed bool
	// streak counts the tests in a row whose result was suspected.
	streak    int
	suspected ProbeHandling
	// onlyByTCP counts the bursts in a row that were answered only by TCP.
	onlyByTCP int
	// found is the latest conclusion, reached at foundAt.
	found   ProbeHandling
	foundAt Time
}

// restart is called for a new holder. The first holder is tested at once, since it may die at any time.
func (test *probeTest) restart(now Time) {
	test.next, test.waiting, test.restarted = now+probeTestDelay, false, now
	if test.foundAt == longAgo {
		test.next = now
	}
}

func (test *probeTest) noteAnswer(asHolder bool) {
	if asHolder {
		test.answers++
	} else {
		test.disturbed = true
	}
}

func (m *Machine) tickProbeTest() {
	test := &m.probeTest
	// Usually only the successor tests. All standbys retest proxy ARP, or they would keep
	// a result that is out of date.
	if m.config.Ask == AskByTCP || m.rank != 0 && !m.probeHandling().Answers || m.phase != waiting || !m.hearsHolder() || m.holderLacksFirstVIP() {
		return
	}
	if !test.waiting {
		// While members are missing, several nodes may each think that they are the successor.
		turn := test.restarted + Time(m.listed)*budgetWindow/2
		if m.due(max(test.next, turn, m.nextSendTime(0, probeTestLimit))) {
			test.next, test.waiting, test.probes, test.answers, test.disturbed = m.now+m.timing.probeTestWait, true, m.lastHolder.probes, 0, false
			test.announcements = m.lastHolder.announcements
			m.transmit(Probe, 0)
		}
		return
	}
	if m.lastHolder.sent < test.next {
		return // an earlier heartbeat may have left before the probe arrived
	}
	seen, own := m.lastHolder.probes != test.probes, m.lastHolder.probes-test.probes
	if m.config.VIPs[0].Is6() {
		own += m.lastHolder.announcements - test.announcements // in NDP they look like answers
	}
	suspected := ProbeHandling{Answers: test.answers > own, Drops: test.answers <= own && !seen}
	if seen && m.lastHolder.evidence == nil {
		suspected = ProbeHandling{} // a holder that sends no evidence does not count its announcements
	}
	if suspected != test.suspected {
		test.suspected, test.streak = suspected, 0
	}
	test.streak++
	test.waiting, test.next = false, m.now
	switch {
	case test.disturbed, suspected.Drops && m.lastHolder.misses > 0:
		// If connects do not reach the holder either, the problem is not the probes.
		test.streak, test.next = 0, m.now+probeTestInterval
	case suspected.Answers && !seen && test.streak < proxyARPStreak, suspected != ProbeHandling{} && (seen || suspected.Drops) && test.streak < probeTestStreak:
	default:
		test.found, test.foundAt, test.next = suspected, m.now, m.now+probeTestInterval
	}
}

// AssumeAnswers restores an earlier run's result that the network answers probes.
func (m *Machine) AssumeAnswers() {
	m.probeTest.found.Answers = m.probeTest.found.Answers || m.probeTest.foundAt == longAgo
}

// probeHandling returns this node's own result while that is recent, and otherwise adds those of the other members.
func (m *Machine) probeHandling() ProbeHandling {
	found := m.probeTest.found
	if m.now-m.probeTest.foundAt > 2*probeTestInterval {
		found.Answers = found.Answers || slices.ContainsFunc(m.view.Nodes, func(n Node) bool { return n.ProbeHandling.Answers })
		found.Drops = found.Drops || slices.ContainsFunc(m.view.Nodes, func(n Node) bool { return n.ProbeHandling.Drops })
	}
	return found
}

// trustsAnswers reports whether an answer by ARP or NDP shows that a host is alive.
func (m *Machine) trustsAnswers() bool {
	return m.config.Ask == AskByNeighbor || m.config.Ask == AskByBoth && !m.probeHandling().Answers
}

// probesArrive reports whether probes reach a holder, as far as is known.
func (m *Machine) probesArrive() bool {
	return m.config.Ask == AskByNeighbor || m.config.Ask == AskByBoth && m.probeHandling() == ProbeHandling{}
}

// noteUnanswered detects dropped probes without gossip: a host that answers several
// bursts only by TCP is not getting them.
func (m *Machine) noteUnanswered() {
	test, s := &m.probeTest, &m.standby
	if !s.inUse || s.answer.mac != (MAC{}) || !m.trustsAnswers() {
		test.onlyByTCP = 0
	} else if test.onlyByTCP++; test.onlyByTCP >= probeTestStreak {
		test.found.Drops = true
	}
}
