package sock

import (
	"errors"

	"golang.org/x/sys/unix"
)

// A balancer recognises a standby's VIP check before it has read a byte, by the source port and
// the segment size together. Masquerading can give a real client any port, but not that size.
const (
	// FirstCheckPort is above the kernel's usual ephemeral range. Checks rotate through the ports, so that a
	// firewall does not mistake a new connection for an old one.
	FirstCheckPort = 64512
	checkPorts     = 1024
	// CheckSegmentSize is an MSS that no link and no SYN cookie produces, and that common firewall rules allow.
	CheckSegmentSize = 557
	// timestampSize is how much the TCP timestamp option reduces it.
	timestampSize = 12

	// CheckReply is the balancer's whole answer to a VIP check.
	CheckReply = "cpvip\n"
)

// CheckPort returns the source port for a check with a serial number.
func CheckPort(serial uint32) int { return FirstCheckPort + int(serial%checkPorts) }

// MarkCheck marks a socket that is yet to be bound to a CheckPort.
func MarkCheck(fd int) error {
	return errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_MAXSEG, CheckSegmentSize),
	)
}

// IsCheck reports whether an accepted socket is a check. For most clients that costs no system call.
func IsCheck(fd int, sourcePort uint16) bool {
	if sourcePort < FirstCheckPort {
		return false
	}
	size, err := unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_MAXSEG)
	return err == nil && (size == CheckSegmentSize || size == CheckSegmentSize-timestampSize)
}

// LeaveHalfOpen makes a connection that is closed within 200 ms invisible to the server program.
// The kernel delays the last packet of the handshake, and sends a reset instead.
func LeaveHalfOpen(fd int) error {
	return errors.Join(unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 0), ResetOnClose(fd))
}

// ResetOnClose makes closing a socket send an RST.
func ResetOnClose(fd int) error {
	return unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
}
