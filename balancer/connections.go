package balancer

import (
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/sock"
)

// Connection is a Flow with its details.
type Connection struct {
	Flow
	// Source is the address and port that the backend sees. It is unset while there is no backend.
	Source netip.AddrPort
	Age    time.Duration
	// BytesSent went to the backend, and BytesReceived came from it.
	BytesSent, BytesReceived uint64
}

// Closed is a connection that has ended, or a client that was refused.
type Closed struct {
	Connection
	By Party
	// Reason is "closed", "reset" or "timeout" for a client or a backend. For the balancer it is a key of
	// ServiceSnapshot.Refused, what was given to ResetBecause, or one of "idle-timeout", "backend-silent",
	// "backend-unready", "rebalanced", "proxy-header" and "stopping".
	Reason string
}

// Party is who ended a connection.
type Party string

// The parties. Of the client and the backend, it is the one that ended its side first.
const (
	ByClient   Party = "client"
	ByBackend  Party = "backend"
	ByBalancer Party = "balancer"
)

// Connections lists the open connections that match, in no order. It takes a system
// call for each, which Flows does not. match must not call the Balancer.
func (b *Balancer) Connections(match func(Flow) bool) []Connection {
	var connections []Connection
	b.visit(func(l *loop, c *conn) {
		if match(c.flow()) {
			connections = append(connections, c.describe(l.now))
		}
	})
	return connections
}

// WatchClosed has watch called for each connection that ends from now on, or stops that if watch is nil.
// It is called from the data path, and must neither block nor call the Balancer.
func (b *Balancer) WatchClosed(watch func(Closed)) {
	if watch == nil {
		b.watchClosed.Store(nil)
	} else {
		b.watchClosed.Store(&watch)
	}
}

func (c *conn) describe(now time.Duration) Connection {
	described := Connection{Flow: c.flow(), Age: now - c.started, BytesSent: c.sent, BytesReceived: c.received}
	if c.backend != nil {
		described.Source = sock.LocalAddress(c.server.fd)
	}
	return described
}

// ending is how a side ended, if it was the first to.
type ending uint8

const (
	notFirst ending = iota
	endedByFIN
	endedByReset
	endedByTimeout
)

var endingNames = [...]string{endedByFIN: "closed", endedByReset: "reset", endedByTimeout: "timeout"}

func (s *side) noteEnding(how ending) {
	if s.ending == notFirst && s.other().ending == notFirst {
		s.ending = how
	}
}

// noteError tells a timeout from a reset, which epoll reports alike.
func (s *side) noteError(errno unix.Errno) {
	if s.noteEnding(endedByReset); s.ending == endedByReset && (errno == unix.ETIMEDOUT || errno == unix.EHOSTUNREACH) {
		s.ending = endedByTimeout
	}
}

// reportClosed needs the sockets still open. reason is empty if the client or the backend ended c.
func (l *loop) reportClosed(c *conn, reason string) {
	watch := l.watchClosed.Load()
	if watch == nil {
		return
	}
	closed := Closed{c.describe(l.now), ByBalancer, reason}
	switch {
	case reason != "":
	case c.server.ending != notFirst:
		closed.By, closed.Reason = ByBackend, endingNames[c.server.ending]
	default:
		closed.By, closed.Reason = ByClient, endingNames[c.client.ending]
	}
	(*watch)(closed)
}

// refuseAtOnce resets a client that has no conn.
func (l *loop) refuseAtOnce(s *service, fd int32, client, destination netip.AddrPort, reason refusal) {
	l.countRefusal(s, reason)
	if watch := l.watchClosed.Load(); watch != nil {
		(*watch)(Closed{Connection{Flow: Flow{Service: s.name, Client: client, Destination: destination}}, ByBalancer, refusalNames[reason]})
	}
	sock.Reset(fd)
}
