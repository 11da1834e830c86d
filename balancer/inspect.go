package balancer

import "github.com/cpvip/cpvip/internal/sock"

// watch schedules an inspection of an established connection. Deadlines are rounded, so that one
// wake-up serves many.
func (l *loop) watch(c *conn) {
	c.unwatched = false
	deadline := (l.now + l.timing.inspect).Truncate(l.timing.inspect / 2)
	if timeout := c.service.spec.Load().IdleTimeout; timeout > 0 {
		deadline = min(deadline, c.active+timeout)
	}
	if c.helloComplete {
		deadline = min(deadline, c.active+l.timing.hello)
	}
	l.timers.set(c, deadline)
}

// inspect ends a connection that is idle for too long or has a dead peer. Keepalive detects a dead
// peer on a quiet connection, but does not run while bytes are undelivered, so inspections
// continue until they are delivered.
func (l *loop) inspect(c *conn) {
	timeout := c.service.spec.Load().IdleTimeout
	undelivered := false
	for _, to := range [...]*side{&c.client, &c.server} {
		waiting := sock.Undelivered(to.fd)
		if waiting && sock.Unresponsive(to.fd, l.timing.deadPeer) {
			to.noteEnding(endedByTimeout)
			l.reset(c)
			return
		}
		if waiting && timeout > 0 && !c.helloComplete {
			// A slow reader can keep the kernel sending for long after the last write.
			c.active = max(c.active, l.now-sock.SinceSending(to.fd))
		}
		undelivered = undelivered || waiting
		// A sender that has closed soon forgets the connection, and would answer
		// a probe with a reset while its last bytes still wait for the reader.
		from := to.other()
		from.lagging = from.lagging && (waiting || to.blocked)
		l.setKeepAlive(from, !from.finished || !waiting)
	}
	idle := timeout > 0 && l.now-c.active >= timeout
	switch {
	case idle && undelivered:
		l.finish(c, sock.Reset, "idle-timeout") // a FIN would make a truncated stream look complete
	case idle:
		l.finish(c, sock.Close, "idle-timeout")
	case undelivered || c.helloComplete:
		l.watch(c)
	case timeout > 0:
		c.unwatched = true
		l.timers.set(c, c.active+timeout)
	default:
		c.unwatched = true
	}
}

// setKeepAlive turns keepalive on or off. Most connections end before their first inspection, and never need it.
func (l *loop) setKeepAlive(s *side, on bool) {
	if s.keepAlive == on {
		return
	}
	if s.keepAlive = on; on {
		sock.KeepAlive(s.fd, l.timing.deadPeer)
	} else {
		sock.StopKeepAlive(s.fd)
	}
}
