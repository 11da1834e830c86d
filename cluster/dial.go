package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/cluster/internal/election"
	"github.com/cpvip/cpvip/internal/sock"
)

// portTries is how many marked ports a connect tries, since another program may have one.
const portTries = 4

// localErrors are the errors that say nothing about the remote host.
var localErrors = []error{unix.EMFILE, unix.ENFILE, unix.ENOBUFS, unix.ENOMEM, unix.EADDRINUSE, unix.EADDRNOTAVAIL}

// dialer makes the election's connects. All are marked, and end with a reset,
// which leaves no socket behind on either side.
type dialer struct{ serial atomic.Uint32 }

// check connects as a client would, and waits for the balancer's reply.
func (d *dialer) check(ctx context.Context, target netip.AddrPort) election.Outcome {
	ctx, cancel := context.WithTimeout(ctx, election.CheckTimeout)
	defer cancel()
	conn, outcome := d.dial(ctx, target, sock.ResetOnClose)
	if conn == nil {
		if outcome != election.Untried && d.isBlockedLocally(target) {
			return election.Untried
		}
		return outcome
	}
	defer conn.Close()
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline)
	var reply [len(sock.CheckReply)]byte
	if _, err := io.ReadFull(conn, reply[:]); err == nil && string(reply[:]) == sock.CheckReply {
		return election.Greeted
	}
	return election.Accepted
}

// checkServer is check where no balancer would reply.
func (d *dialer) checkServer(ctx context.Context, target netip.AddrPort) election.Outcome {
	outcome := d.ping(ctx, target, election.CheckTimeout)
	switch {
	case outcome == election.Accepted:
		return election.Greeted
	case outcome != election.Untried && d.isBlockedLocally(target):
		return election.Untried
	}
	return outcome
}

// tryPort is ping, without taking this host's own firewall for an answer.
func (d *dialer) tryPort(ctx context.Context, target netip.AddrPort, timeout time.Duration) election.Outcome {
	outcome := d.ping(ctx, target, timeout)
	if outcome == election.Refused && d.isBlockedLocally(target) {
		return election.Silent
	}
	return outcome
}

// ping finds out whether a host answers on a port. It never sends the last packet of
// the handshake, so the program behind the port sees and logs nothing.
func (d *dialer) ping(ctx context.Context, target netip.AddrPort, timeout time.Duration) election.Outcome {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, outcome := d.dial(ctx, target, sock.LeaveHalfOpen)
	if conn != nil {
		_ = conn.Close()
	}
	return outcome
}

func (d *dialer) dial(ctx context.Context, target netip.AddrPort, prepare func(fd int) error) (conn net.Conn, _ election.Outcome) {
	dialer := net.Dialer{KeepAlive: -1, Control: sock.Control(func(fd int) error { return errors.Join(sock.MarkCheck(fd), prepare(fd)) })}
	err := error(unix.EADDRINUSE)
	for try := 0; try < portTries && errors.Is(err, unix.EADDRINUSE); try++ {
		dialer.LocalAddr = &net.TCPAddr{Port: sock.CheckPort(d.serial.Add(1))}
		conn, err = dialer.DialContext(ctx, "tcp", target.String())
	}
	switch {
	case err == nil:
		return conn, election.Accepted
	case errors.Is(err, unix.ECONNREFUSED), errors.Is(err, unix.ECONNRESET):
		return nil, election.Refused
	case slices.ContainsFunc(localErrors, func(local error) bool { return errors.Is(err, local) }):
		return nil, election.Untried
	default:
		return nil, election.Silent
	}
}

// isBlockedLocally reports whether this host's own routes or firewall block a connect, as OpenShift's do for port
// 22623. A TCP socket cannot tell that from a remote failure, but a raw socket gets an error.
func (d *dialer) isBlockedLocally(target netip.AddrPort) bool {
	conn, err := net.DialIP("ip:6", nil, &net.IPAddr{IP: target.Addr().AsSlice()})
	if err != nil {
		return errors.Is(err, unix.ENETUNREACH) || errors.Is(err, unix.EHOSTUNREACH)
	}
	defer conn.Close()
	// The segment has no checksum, so a host that receives it does not answer.
	const headerWords, syn = 5, 0x02
	segment := make([]byte, 4*headerWords)
	binary.BigEndian.PutUint16(segment, uint16(sock.CheckPort(d.serial.Add(1))))
	binary.BigEndian.PutUint16(segment[2:], target.Port())
	segment[12], segment[13] = headerWords<<4, syn
	_, err = conn.Write(segment)
	return errors.Is(err, unix.EPERM)
}
