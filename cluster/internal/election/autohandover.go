package election

// tickAutoHandover starts a handover when another node would serve the clients better.
func (m *Machine) tickAutoHandover() {
	hold := &m.hold
	// Both require a node that serves everything that this one does. A node with a backend is worth
	// trying even if it was unreachable, since a node without one is sure to fail.
	reachable := func(n Node) bool { return !n.Faulty && m.servesAsMuch(n) && !hold.confirmed.Within(m.unserved(n)) }
	hasBackend := func(n Node) bool { return !n.Faulty && m.servesAsMuch(n) && !m.self.NoBackend.Within(n.NoBackend) }
	if !m.self.NoBackend.IsZero() && m.anyCandidate(hasBackend) {
		hold.noBackendSince = min(hold.noBackendSince, m.now)
	} else {
		hold.noBackendSince = never
	}
	lacksLocal := m.self.NoBackend.Without(m.self.NoBackend.Without(m.services.local()))
	limit := noBackendLimit
	if m.anyCandidate(func(n Node) bool { return hasBackend(n) && !lacksLocal.Within(n.NoBackend) }) {
		limit = noServerLimit
	}
	// equivalent is for a handover that is not meant to serve more clients.
	equivalent := func(n Node) bool { return preferred(n) && m.servesAsMuch(n) }

	var wanted func(Node) bool
	var cause string
	switch {
	case m.cannotAnnounce():
		wanted, cause = func(n Node) bool { return !n.Faulty }, cannotAnnounceCause
	case !hold.confirmed.IsZero() && m.anyCandidate(reachable):
		wanted, cause = reachable, "cannot be reached"+m.services.describe("for", hold.confirmed)
	case m.now >= hold.noBackendSince+limit:
		wanted, cause = hasBackend, "reaches no serving backend"+m.services.describe("of", m.self.NoBackend)
	case m.self.Drained && m.now >= hold.keepUntil && m.anyCandidate(equivalent):
		wanted, cause = equivalent, "is drained"
	case hold.adopted && m.now < m.flapping.restartingUntil:
		wanted, cause = func(n Node) bool { return equivalent(n) && !m.unsteady(n) }, "keeps restarting"
	default:
		m.due(hold.noBackendSince + limit)
		if hold.keepUntil > m.now {
			m.due(hold.keepUntil)
		}
		m.tickRetests()
		return
	}
	if m.anyCandidate(wanted) && m.due(hold.nextAutoHandover) {
		hold.nextAutoHandover = m.now + handoverRetry
		m.startHandover(m.candidates(wanted), cause, !m.cannotAnnounce())
	}
}

// backOffAfterReturn runs after a claim. If this node handed the VIP over only
// recently, the handover did not last, so the next one is delayed.
func (m *Machine) backOffAfterReturn() {
	r := &m.lastHandover
	if m.now-r.at > recoveryTime {
		r.backoff = backoff{}
	} else if r.until <= r.at {
		r.start(m.now, returnRetry)
	}
	m.hold.nextAutoHandover = r.until
}

// DelayDrain makes a holder keep the VIP for a time even if it is drained.
func (m *Machine) DelayDrain(now, delay Time) {
	m.advance(now)
	m.hold.keepUntil = now + delay
}
