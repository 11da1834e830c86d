package vip

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/vip/packet"
)

const (
	// wakeBatch segments go out each wakePause: 20,000 a second.
	wakeBatch = 40
	wakePause = 2 * time.Millisecond
	// wakeBuffer has room for the segments that wait on clients which are gone.
	wakeBuffer = 16 << 20
)

// Wake makes idle clients notice that their connections ended with the last
// holder. Each is sent a SYN-ACK, which unlike a bare ACK passes stateful
// firewalls; it answers with its true sequence numbers (RFC 5961, 4.2), and
// this host's kernel resets it. A connection that is alive here is unharmed.
//
// Call it after Announce, and again more than 500 ms later, since Linux gives
// a connection's answer at most that often. It returns how many were sent.
func (h *Host) Wake(ctx context.Context, connections []Connection) (sent int) {
	for i, connection := range connections {
		if i%wakeBatch == wakeBatch-1 {
			time.Sleep(wakePause)
		}
		if ctx.Err() != nil {
			break
		}
		if h.waker.send(connection) == nil {
			sent++
		}
	}
	return sent
}

// waker has a raw socket for each family in use, opened early so that a
// failover needs no new descriptor.
type waker struct{ sockets map[int]int }

func familyOf(address netip.Addr) int {
	if address.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

func openWaker(addresses []netip.Addr) (*waker, error) {
	w := &waker{sockets: map[int]int{}}
	for _, address := range addresses {
		family := familyOf(address)
		if _, open := w.sockets[family]; open {
			continue
		}
		fd, err := unix.Socket(family, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.IPPROTO_RAW)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("open a raw socket for %s: %w", address, err), w.close())
		}
		w.sockets[family] = fd
		if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, wakeBuffer) != nil {
			_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, wakeBuffer) // a user namespace gets what it may
		}
	}
	return w, nil
}

func (w *waker) send(c Connection) error {
	remote := c.Remote.Addr()
	fd, ok := w.sockets[familyOf(remote)]
	if !ok || remote.BitLen() != c.Local.Addr().BitLen() || !remote.IsValid() {
		return unix.EAFNOSUPPORT
	}
	var to unix.Sockaddr = &unix.SockaddrInet6{Addr: remote.As16()}
	if remote.Is4() {
		to = &unix.SockaddrInet4{Addr: remote.As4()}
	}
	return unix.Sendto(fd, packet.SynAck(c.Local, c.Remote, rand.Uint32(), rand.Uint32()), 0, to)
}

func (w *waker) close() error {
	var errs []error
	for _, fd := range w.sockets {
		errs = append(errs, unix.Close(fd))
	}
	return errors.Join(errs...)
}
