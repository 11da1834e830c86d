package balancer

import (
	"time"

	"github.com/cpvip/cpvip/balancer/internal/pool"
)

const (
	// maxAttempts is how many connects race for one client.
	maxAttempts = 4
	// maxFreeDials is how many dials a loop keeps for reuse.
	maxFreeDials = 64
)

// dial is the state of connecting a client to a backend. Each round tries every backend once, best first.
type dial struct {
	began time.Duration
	// attempts are under way, oldest first.
	attempts []attempt
	tried    []*pool.Backend
	// reason is why the client is refused if no backend answers.
	reason refusal
	// triedBackend means that a backend other than this balancer itself was tried.
	triedBackend bool
}

// beginDial looks for a backend, and tries failed, if there is one, last.
func (l *loop) beginDial(c *conn, failed *pool.Backend) {
	if last := len(l.dials) - 1; last >= 0 {
		c.dial, l.dials = l.dials[last], l.dials[:last]
	} else {
		c.dial = &dial{}
	}
	c.phase, c.dial.began = dialing, l.now
	if failed != nil {
		c.dial.tried = append(c.dial.tried, failed)
	}
	l.advance(c)
}

// endDial abandons the attempts that are left.
func (l *loop) endDial(c *conn) {
	d := c.dial
	if d == nil {
		return
	}
	for len(d.attempts) > 0 {
		l.abandon(d, 0)
	}
	clear(d.tried)
	*d = dial{attempts: d.attempts, tried: d.tried[:0]}
	if c.dial = nil; len(l.dials) < maxFreeDials {
		l.dials = append(l.dials, d)
	}
}

// advance starts one more attempt, or waits, or gives up.
func (l *loop) advance(c *conn) {
	d := c.dial
	for len(d.attempts) > 0 && l.now-d.attempts[0].began >= l.timing.connect {
		l.recordFailure(c, d.attempts[0].backend)
		l.abandon(d, 0)
	}
	waited := l.now - d.began
	if waited >= l.timing.hold {
		l.refuse(c, d.reason)
		return
	}
	request := pool.Request{Policy: policies[c.service.spec.Load().Policy], Client: c.source.Addr(), Worst: pool.Any, Prefer: l.preferred(c), Now: l.now}
	if len(d.attempts) > 0 && waited < l.timing.settle && d.attempts[0].tier < pool.Refusing {
		// A good backend that is slow is still better than a backup or a bad one.
		request.Worst = d.attempts[0].tier.LastComparable()
	}
	for {
		request.Skip = d.tried
		backend, tier := c.service.pool.Pick(request)
		if backend == nil {
			break
		}
		d.tried = append(d.tried, backend)
		if l.attempt(c, backend, tier) {
			l.timers.set(c, l.now+l.timing.race)
			return
		}
		backend.Load.Add(-1)
		backend.Failing.Store(true)
	}
	if d.reason == refusedLoop && !d.triedBackend {
		l.refuse(c, refusedLoop)
		return
	}
	d.tried = d.tried[:0]
	for _, a := range d.attempts {
		d.tried = append(d.tried, a.backend)
	}
	// Back off, so that many waiting clients do not flood the backends.
	pause := min(max(waited/2, l.timing.race), l.timing.retry)
	l.timers.set(c, min(l.now+pause, d.began+l.timing.hold))
}

var policies = [...]pool.Policy{LeastConn: pool.LeastConn, RoundRobin: pool.RoundRobin, Source: pool.Source}
