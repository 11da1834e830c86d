package balancer

import (
	"github.com/cpvip/cpvip/balancer/internal/preamble"
	"github.com/cpvip/cpvip/internal/sock"
)

// A dead backend can still accept a client, because its kernel does the accepting. Another backend
// can replace it until it sends something, provided that the client has sent only a TLS
// ClientHello, which is safe to replay.

// beginOpening sends the PROXY header and any saved ClientHello to a backend that has just accepted.
func (l *loop) beginOpening(c *conn) {
	c.phase, c.active = opening, l.now
	if version := c.service.spec.Load().ProxyProtocol; version != 0 {
		var err error
		if c.client.backlog, err = preamble.ProxyHeader(version, c.source, c.destination); err != nil {
			l.finish(c, sock.Reset, "proxy-header")
			return
		}
	}
	c.client.backlog = append(c.client.backlog, c.hello...)
	if c.replayed {
		c.endOpening()
	}
	l.watch(c)
	l.move(&c.client)
}

// recordHello saves the client's ClientHello. Any other bytes end the opening phase.
func (l *loop) recordHello(from *side, data []byte) {
	c := from.conn
	match := preamble.Other
	if from == &c.client && (c.hello != nil || preamble.MatchHello(data) != preamble.Other) {
		c.hello = append(c.hello, data...)
		match = preamble.MatchHello(c.hello)
	}
	switch match {
	case preamble.Other:
		c.endOpening()
	case preamble.Whole:
		c.helloComplete, c.active = true, l.now
		l.watch(c)
	case preamble.Partial:
	}
}

func (c *conn) endOpening() { c.phase, c.hello, c.helloComplete = relaying, nil, false }

func (l *loop) openingExpired(c *conn) {
	if c.helloComplete && l.now-c.active >= l.timing.hello {
		if c.service.pool.HasOther(c.backend) {
			l.replay(c)
			return
		}
		c.endOpening()
	}
	l.inspect(c)
}

// backendClosedEarly handles a backend that closed or reset in the opening phase. It reports
// whether the close is hidden from the client, at least for now.
func (l *loop) backendClosedEarly(c *conn) bool {
	switch {
	case !c.service.pool.HasOther(c.backend):
	case c.hello != nil:
		l.replay(c)
		return true
	case l.now-c.active < l.timing.hello:
		// The ClientHello may arrive just after the client's TCP handshake.
		c.phase = orphaned
		l.timers.set(c, l.now+l.timing.orphan)
		l.replayOrphan(c)
		return true
	}
	c.endOpening()
	return false
}

// replayOrphan moves an orphaned client to another backend, if it turns out to use TLS.
func (l *loop) replayOrphan(c *conn) {
	if !c.client.readable {
		return
	}
	n, _ := sock.Peek(c.client.fd, l.buffer[:smallRead])
	switch {
	case n > 0 && preamble.MatchHello(l.buffer[:n]) != preamble.Other:
		l.replay(c)
	case n > 0 || c.client.finished:
		l.forwardClose(c)
	}
}

func (l *loop) forwardClose(c *conn) {
	c.endOpening()
	l.watch(c)
	if c.server.broken {
		l.handleBroken(&c.server)
		return
	}
	l.move(&c.server)
	l.move(&c.client)
}

func (l *loop) replay(c *conn) {
	failed := c.backend
	l.recordFailure(c, failed)
	l.leaveBackend(c, sock.Reset)
	l.generation.Add(1)
	c.replayed = true
	l.beginDial(c, failed)
}
