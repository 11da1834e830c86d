package election

// audit finds out in good times whether probes reach the holder. If they do
// not, the network either answers for it, which would block a failover, or
// drops them, which would allow two holders.
type audit struct {
	next    Time
	waiting bool
	// probes is the holder's count from before the test.
	probes   uint64
	answered bool
	// strikes counts the probes in a row that the holder never saw, and proxied says that the last was answered.
	strikes int
	proxied bool
}

func (a *audit) restart(now Time) { a.next, a.waiting = now+auditFirst, false }

func (m *Machine) tickAudit() {
	a := &m.audit
	if m.config.AskByTCP || m.rank != 0 || m.phase != waiting || !m.hearsLeader() ||
		!m.due(max(a.next, m.affordable(0, 1))) {
		return
	}
	if !a.waiting {
		a.next, a.waiting, a.probes, a.answered = m.now+max(auditVerdict, m.timing.suspect), true, m.leader.probes, false
		m.transmit(Probe, 0)
		return
	}
	a.waiting, a.next = false, m.now+auditInterval
	// A holder that connects do not reach either has another problem.
	if m.leader.probes != a.probes || m.leader.misses > 0 {
		a.strikes = 0
		return
	}
	a.proxied = a.answered
	if a.strikes++; a.strikes < auditStrikes {
		a.next = m.now
	}
}
