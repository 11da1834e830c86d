package balancer

import (
	"bytes"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/sock"
)

const (
	// smallRead is the most that is read without knowing that it can be passed
	// on, and so the most that a stalled direction keeps in this process. A flow
	// that fills it counts as bulk.
	smallRead = 16 << 10
	// bufferSize is for bulk flows that get no pipe.
	bufferSize = 64 << 10
)

// move relays what it can from one side to the other. A bulk flow is only queued.
func (l *loop) move(from *side) {
	for l.flush(from) && from.readable {
		if from.bulk || from.urgent {
			l.bulk.push(from)
			return
		}
		l.copySmall(from)
	}
}

// flush passes on what was read earlier, and reports whether more may be read.
func (l *loop) flush(from *side) bool {
	c, to := from.conn, from.other()
	if !c.established() && c.phase != aborting || from.ended || to.blocked || to.broken {
		return false
	}
	if from.backlog != nil {
		n, errno := sock.Send(to.fd, from.backlog)
		if from.backlog = from.backlog[n:]; errno == 0 {
			from.backlog = nil
		}
		return l.sent(to, n, errno)
	}
	return from.pipe == nil || l.drainPipe(from)
}

func (l *loop) copySmall(from *side) {
	n, errno := sock.Receive(from.fd, l.buffer[:smallRead])
	if n == 0 {
		l.readNothing(from, errno)
		return
	}
	data, to := l.buffer[:n], from.other()
	if !to.limited { // it has never been bulk
		l.sharedUntil = l.now + shareFor
	}
	if !from.conn.classified {
		l.beforeAnswer(from, data)
	}
	// A short read emptied the socket, so skip the next read, which would fail. But epoll will not
	// report again a FIN that has already arrived.
	from.readable = n == smallRead || from.finished || from.broken || from.urgent
	if from.bulk = n == smallRead; !from.bulk {
		from.caughtUp()
	}
	written, errno := sock.Send(to.fd, data)
	if errno == unix.EAGAIN {
		from.backlog = bytes.Clone(data[written:])
	}
	l.sent(to, written, errno)
}

// sent accounts for a write, and reports whether it was complete.
func (l *loop) sent(to *side, n int, errno unix.Errno) bool {
	c := to.conn
	if to == &c.server {
		c.sent += uint64(n)
		c.backend.Sent.Add(uint64(n))
	} else {
		c.received += uint64(n)
		c.backend.Received.Add(uint64(n))
	}
	if c.phase != aborting {
		l.meter.serve(c.active)
		if c.active = l.now; c.unwatched {
			l.watch(c)
		}
	}
	switch errno {
	case 0:
		return true
	case unix.EAGAIN:
		to.blocked, to.other().lagging = true, true
	default:
		to.noteError(errno)
		l.handleBroken(to)
	}
	return false
}

// readNothing handles a read that found no bytes: an empty socket, a FIN or an error.
func (l *loop) readNothing(from *side, errno unix.Errno) {
	c, to := from.conn, from.other()
	if errno == 0 && from == &c.server {
		l.classifyClose(c)
	}
	if errno == 0 {
		from.noteEnding(endedByFIN)
	} else if errno != unix.EAGAIN {
		from.noteError(errno)
	}
	switch {
	case errno == unix.EAGAIN:
		from.readable = false
		from.caughtUp()
	case c.phase == aborting:
		from.ended = true
		l.abort(c)
	case errno != 0:
		l.handleBroken(from)
	case c.phase == opening && from == &c.server && l.backendClosedEarly(c):
	case to.ended:
		l.finish(c, sock.Close, "")
	default:
		c.endOpening()
		from.ended = true
		sock.CloseWrite(to.fd)
		l.sent(to, 0, 0) // a FIN can go unanswered like any byte
	}
}

// handleBroken handles a socket that was reset or timed out. The other side is reset
// too, but first gets what had already arrived, as it would without a relay.
func (l *loop) handleBroken(s *side) {
	c := s.conn
	s.broken, s.readable = true, true
	s.noteEnding(endedByReset)
	if s == &c.server {
		l.classifyClose(c)
	}
	switch {
	case c.phase == dialing || s.other().broken || c.phase == orphaned && s == &c.client:
		l.reset(c)
	case c.phase == aborting || c.phase == orphaned:
	case c.phase == opening && s == &c.server && !hasData(s.fd, l.buffer) && l.backendClosedEarly(c):
	default:
		c.phase, c.active, c.hello = aborting, l.now, nil
		l.discard(s.other())
		l.timers.set(c, l.now+flushPoll)
		if s.ended {
			l.abort(c)
		} else {
			l.move(s)
		}
	}
}

// abort resets an aborting connection once its last bytes are delivered, or overdue.
func (l *loop) abort(c *conn) {
	broken := &c.client
	if c.server.broken {
		broken = &c.server
	}
	if l.now-c.active >= l.timing.flush || broken.ended && !sock.Undelivered(broken.other().fd) {
		l.reset(c)
		return
	}
	l.timers.set(c, l.now+max(flushPoll, (l.now-c.active)/2))
}

// discard drops what was read from a side and not yet passed on.
func (l *loop) discard(from *side) {
	from.backlog = nil
	if from.pipe != nil {
		l.pipes.put(from.pipe, l.now)
		from.pipe = nil
	}
}
