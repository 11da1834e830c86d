package balancer

import (
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/balancer/internal/pool"
	"github.com/cpvip/cpvip/internal/sock"
)

// phase is where a connection is in its life:
//
//	dialing ──► opening ───► relaying ──► aborting ──► closed
//	   ▲         │    │         ▲  └──────────────────────▲
//	   └─replay──┴ orphaned ────┘
type phase uint8

const (
	// dialing: no backend has answered yet.
	dialing phase = iota
	// opening: the backend has sent nothing, and the client at most a ClientHello.
	opening
	// orphaned: the backend closed before either side sent anything.
	orphaned
	relaying
	// aborting: one side was reset, and its last bytes are going out before the other is.
	aborting
	closed
)

const (
	noSocket = -1
	noTimer  = -1
)

// conn is a client and its backend. It is all that an idle connection costs.
type conn struct {
	// What each message uses comes first, where preload finds it.
	client, server side
	backend        *pool.Backend
	active         time.Duration
	sent, received uint64
	phase          phase
	// unwatched means that nothing is undelivered, so nothing needs inspecting.
	unwatched bool
	// classified means that the backend has answered or closed.
	classified bool

	// clientSent means that the client sent something before that.
	clientSent, replayed bool
	// helloComplete means that the whole ClientHello was sent, so the backend should answer.
	helloComplete       bool
	timer               int32 // its index in the loop's timers
	started, deadline   time.Duration
	source, destination netip.AddrPort
	service             *service
	dial                *dial
	// hello is what the client has sent, while it could be replayed.
	hello []byte
}

// side is one socket, and the bytes on their way from it to the other.
type side struct {
	conn *conn
	// What the other side would not take yet waits in backlog or in pipe.
	backlog []byte
	pipe    *pipe
	next    *side // in the loop's bulk queue
	fd      int32
	flags
}

// flags remember what edge-triggered epoll reports only once.
type flags struct {
	// readable: a read may find something. blocked: a write would not.
	readable, blocked bool
	// finished: its FIN has arrived. ended: that has been passed on.
	finished, ended bool
	// broken: it was reset, or timed out.
	broken bool
	// urgent: it sent out-of-band data, at which reads stop short and splice stops permanently.
	urgent bool
	// bulk: it is sending faster than small reads keep up with.
	bulk, queued bool
	// limited: the kernel's queues of bytes on their way to it have been bounded.
	limited bool
	// lagging: the other side has lately been too slow for it, so what is read now may be old.
	lagging bool
	// keepAlive: keepalive is on.
	keepAlive bool
	ending    ending
}

func newConn(s *service, fd int32, source, destination netip.AddrPort, now time.Duration) *conn {
	c := &conn{service: s, source: source, destination: destination, started: now, timer: noTimer}
	c.client = side{conn: c, fd: fd}
	c.server = side{conn: c, fd: noSocket}
	return c
}

func (s *side) other() *side {
	if s == &s.conn.client {
		return &s.conn.server
	}
	return &s.conn.client
}

// caughtUp notes that a read emptied the socket.
func (s *side) caughtUp() {
	if c := s.conn; s == &c.server && !s.lagging {
		c.backend.Heard.Add(1)
	}
}

func (c *conn) established() bool { return c.phase == opening || c.phase == relaying }

// target is where this client reaches a backend.
func (c *conn) target(b *pool.Backend) netip.AddrPort {
	port := b.Address.Port()
	if port == 0 {
		port = c.destination.Port()
	}
	return netip.AddrPortFrom(b.Address.Addr().Unmap(), port)
}

func (c *conn) flow() Flow {
	f := Flow{Service: c.service.name, Client: c.source, Destination: c.destination}
	if c.backend != nil {
		f.Backend = c.target(c.backend)
	}
	return f
}

// start takes over an accepted client.
func (l *loop) start(c *conn) {
	l.generation.Add(1)
	if l.register(c, c.client.fd) != nil {
		l.refuse(c, refusedDescriptors)
		return
	}
	l.beginDial(c, nil)
}

// handle acts on an event of one of c's sockets.
func (l *loop) handle(c *conn, fd int32, events uint32) {
	s := &c.client
	if fd != s.fd {
		if c.phase == dialing && !l.attemptEnded(c, fd, events) {
			return
		}
		s = &c.server
	}
	s.readable = s.readable || events&(unix.EPOLLIN|unix.EPOLLRDHUP|unix.EPOLLERR) != 0
	s.finished = s.finished || events&unix.EPOLLRDHUP != 0
	s.urgent = s.urgent || events&unix.EPOLLPRI != 0
	unblocked := s.blocked && events&unix.EPOLLOUT != 0
	if unblocked {
		s.blocked = false
	}
	switch {
	case events&unix.EPOLLERR != 0:
		l.handleBroken(s)
	case c.phase == orphaned:
		l.replayOrphan(c)
	case c.phase != dialing:
		if unblocked {
			l.move(s.other())
		}
		l.move(s)
	}
}

// expire acts on c's deadline.
func (l *loop) expire(c *conn) {
	switch c.phase {
	case dialing:
		l.advance(c)
	case opening:
		l.creditOpen(c)
		l.openingExpired(c)
	case orphaned:
		l.forwardClose(c)
	case relaying:
		l.creditOpen(c)
		l.inspect(c)
	case aborting:
		l.abort(c)
	case closed:
	}
}

func (l *loop) refuse(c *conn, reason refusal) {
	l.countRefusal(c.service, reason)
	l.finish(c, sock.Reset, refusalNames[reason])
}

// reset passes on a failure of the client or the backend.
func (l *loop) reset(c *conn) { l.finish(c, sock.Reset, "") }

// finish ends both sockets with sock.Close or sock.Reset, and releases all that c holds.
// reason is empty unless that was the balancer's own decision.
func (l *loop) finish(c *conn, end func(int32), reason string) {
	l.reportClosed(c, reason)
	c.service.open.Add(-1)
	l.generation.Add(1)
	l.drop(c.client.fd, end)
	l.endDial(c)
	l.leaveBackend(c, end)
	l.timers.clear(c)
	c.phase = closed
	l.descriptors.release(perClient)
	l.clients.Add(-1)
}

// leaveBackend ends the backend's socket, and drops whatever is under way in either direction.
func (l *loop) leaveBackend(c *conn, end func(int32)) {
	if c.backend == nil {
		return
	}
	c.backend.Open.Add(-1)
	c.backend.Load.Add(-1)
	l.drop(c.server.fd, end)
	l.discard(&c.client)
	l.discard(&c.server)
	c.sent, c.received = 0, 0
	c.backend, c.server.fd, c.server.flags = nil, noSocket, flags{queued: c.server.queued}
}
