package election

import (
	"cmp"
	"slices"
)

// Outcome is how a connect ended.
type Outcome int

// The outcomes. The first three are in order, from worst to best.
const (
	// Silent means that nothing answered.
	Silent Outcome = iota
	Refused
	// Accepted means that the handshake completed, but no balancer's greeting was seen.
	Accepted
	// Greeted means that the holder's balancer answered, or on a local path its server.
	Greeted
	// Untried means that this host could not or would not send it.
	Untried
)

// checks are a standby's VIP checks: connects to each service through the VIP. The
// holder sees those that arrive, and the standby reports the rest.
type checks struct {
	// round numbers them, so that a late result does not count against the next holder.
	round uint64
	busy  bool
	next  Time
	began Time
	paths []checkedPath
}

type checkedPath struct {
	// misses counts the connects in a row that did not get through, and intercepts those
	// that another program accepted, such as through a NodePort's NAT rule.
	misses, intercepts int
	// missedFrom is when the first of the misses was tried.
	missedFrom Time
	// notBefore pauses the checks, so that they do not disturb that program.
	notBefore Time
}

func (m *Machine) restartChecks() {
	m.checks = checks{round: m.checks.round + 1, paths: make([]checkedPath, len(m.services.Paths))}
}

// holderAnswersChecks reports whether the holder's balancer can tell a VIP check from a client.
func (m *Machine) holderAnswersChecks() bool {
	return m.lastHolder.evidence != nil && m.lastHolder.evidence.Services == m.services.Digest && len(m.services.Paths) > 0
}

// check runs only just after a heartbeat. At other times the holder's daemon may be
// dead, and a connect would reach the apiserver behind it.
func (m *Machine) check(heartbeat *Message) {
	c := &m.checks
	// A first connect costs the holder an ARP reply, and its claim has just spent the budget.
	settled := heartbeat.HeldFor >= budgetWindow || m.resolved
	if settled && !c.busy && m.now >= c.next && m.holderAnswersChecks() {
		c.round, c.busy, c.next, c.began, m.resolved = c.round+1, true, m.now+checkInterval, m.now, true
		action := Action{Op: Check, Round: c.round}
		for i, path := range c.paths {
			if m.now >= path.notBefore {
				action.Paths = append(action.Paths, i)
			}
		}
		m.do(action)
	}
}

// Checked reports the outcome of a Check for each of its paths.
func (m *Machine) Checked(now Time, check Action, outcomes []Outcome) {
	m.advance(now)
	c := &m.checks
	if check.Round != c.round {
		return
	}
	if c.busy = false; !m.holderAnswersChecks() {
		return
	}
	report := Report{Services: m.services.Digest}
	retrySoon := false
	for i, path := range m.services.Paths {
		p, outcome := &c.paths[i], Untried
		if tried := slices.Index(check.Paths, i); tried >= 0 {
			outcome = outcomes[tried]
		}
		switch {
		// A holder that is slow to send its greeting has still seen the check.
		case outcome == Greeted, outcome == Accepted && m.lastHolder.evidence.Reached.Has(path.Service):
			*p = checkedPath{}
			m.everReached.add(path)
			m.reachedVIP()
			if path.Local {
				report.Reached.add(path)
			}
		// A firewall may open only those ports of a range that are in use.
		case outcome == Untried, outcome < Accepted && path.Range && !m.everReached.has(path):
			p.misses = 0
			report.Unsure.add(path)
		case outcome == Accepted:
			if p.misses, p.intercepts = 0, p.intercepts+1; p.intercepts >= checkMisses {
				p.notBefore = now + interceptPause
			}
		default:
			if p.misses == 0 {
				p.missedFrom = c.began
			}
			if p.misses, p.intercepts = p.misses+1, 0; p.misses >= checkMisses {
				report.Missed.add(path)
				report.MissedFor = min(cmp.Or(report.MissedFor, never), now-p.missedFrom)
			}
			retrySoon = retrySoon || p.misses < fastRetryMisses
		}
	}
	if retrySoon {
		c.next -= checkInterval - CheckTimeout
	}
	if len(report.Missed)+len(report.Unsure)+len(report.Reached) > 0 {
		m.send(m.lastHolder.address, Message{Kind: Reported, Ticket: Ticket{Boot: m.lastHolder.boot, Seq: m.lastHolder.seq}, Report: &report})
	}
}

// pathsToAsk returns a few of a VIP's paths on which only its holder would answer.
func (m *Machine) pathsToAsk(vip int) (paths []int) {
	for i, path := range m.services.Paths {
		if path.VIP == vip && m.checks.paths[i].intercepts < checkMisses && len(paths) < askedPaths {
			paths = append(paths, i)
		}
	}
	return paths
}

// holderReach is what the holder says, plus this node's own misses, which the holder may not have heard of.
func (m *Machine) holderReach() Reach {
	if !m.holderAnswersChecks() || m.lastHolder.released || m.now-m.lastHolder.heard >= m.timing.fresh {
		return Reach{}
	}
	reach := m.lastHolder.evidence.Reach
	for i, path := range m.services.Paths {
		if m.checks.paths[i].misses >= checkMisses && !reach.Reached.Has(path.Service) && !reach.Unsure.Has(path.Service) {
			reach.Unreachable.Add(path.Service)
		}
	}
	return reach
}

func (m *Machine) missesChecks() bool {
	return slices.ContainsFunc(m.checks.paths, func(p checkedPath) bool { return p.misses >= checkMisses })
}
