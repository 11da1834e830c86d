package vip

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/netif"
	"github.com/cpvip/cpvip/internal/packet"
)

const (
	// wakeBuffer has room for segments that are queued for clients that no longer exist.
	wakeBuffer = 16 << 20
	// wakeProblemLifetime is about as long as a client takes to time out by itself.
	wakeProblemLifetime = 15 * time.Minute
)

// Wake makes idle clients notice that their connections ended with the last
// holder. Each is sent a SYN-ACK, which unlike a bare ACK passes stateful
// firewalls; it answers with its true sequence numbers (RFC 5961, 4.2), and is
// reset. A connection that is alive here is unharmed. This host's own firewall
// may drop all three segments as invalid, so they also go directly over the link.
//
// Call it after Announce, and again more than 500 ms later, since Linux sends
// such an answer at most that often for each connection. It returns how many were reached,
// and waits up to 400 ms for those that do not answer.
func (h *Host) Wake(ctx context.Context, connections []Connection) (reached int) {
	attempt := newWakeAttempt(h, connections)
	attempt.run(ctx)
	if ctx.Err() == nil {
		h.waker.outcome.Store(&wakeOutcome{time.Now(), attempt.problem()})
	}
	return attempt.reached
}

// WakeProblem says what on this host kept the latest Wake from reaching some
// clients. It is nil if nothing did, and after a quarter of an hour.
func (h *Host) WakeProblem() error {
	if last := h.waker.outcome.Load(); last != nil && time.Since(last.at) < wakeProblemLifetime {
		return last.problem
	}
	return nil
}

// waker has a raw socket for each family in use, opened early so that a
// failover can wake clients even with no descriptor left.
type waker struct {
	sockets map[int]int
	outcome atomic.Pointer[wakeOutcome]
}

type wakeOutcome struct {
	at      time.Time
	problem error
}

func openWaker(addresses []netip.Addr) (*waker, error) {
	w := &waker{sockets: map[int]int{}}
	for _, address := range addresses {
		family := netif.Family(address)
		if _, open := w.sockets[family]; open {
			continue
		}
		fd, err := unix.Socket(family, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.IPPROTO_RAW)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("open a raw socket for %s: %w", address, err), w.close())
		}
		w.sockets[family] = fd
		packet.SetBuffer(fd, unix.SO_SNDBUFFORCE, unix.SO_SNDBUF, wakeBuffer)
	}
	return w, nil
}

func (w *waker) send(s packet.Segment) error {
	fd, ok := w.sockets[netif.Family(s.Destination.Addr())]
	if !ok {
		return unix.EAFNOSUPPORT
	}
	return s.Send(fd)
}

func (w *waker) close() error {
	var errs []error
	for _, fd := range w.sockets {
		errs = append(errs, unix.Close(fd))
	}
	return errors.Join(errs...)
}
