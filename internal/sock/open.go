package sock

import (
	"errors"
	"math"
	"net/netip"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const openFlags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC

// Listen binds address; one with no IP stands for all of both families. A
// floating address need not be present.
func Listen(address netip.AddrPort, floating bool) (int32, error) {
	if address.Addr().IsValid() {
		return listen(address, floating, 1)
	}
	fd, err := listen(netip.AddrPortFrom(netip.IPv6Unspecified(), address.Port()), false, 0)
	if errors.Is(err, unix.EAFNOSUPPORT) {
		return listen(netip.AddrPortFrom(netip.IPv4Unspecified(), address.Port()), false, 0)
	}
	return fd, err
}

func listen(address netip.AddrPort, floating bool, v6Only int32) (int32, error) {
	raw, family, size := encode(address)
	fd, errno := socket(family, unix.SOCK_STREAM)
	if errno != 0 {
		return -1, errno
	}
	setOption(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	setOption(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) // accepted sockets inherit it
	if family == unix.AF_INET6 {
		setOption(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, v6Only)
	}
	if floating {
		setOption(fd, unix.IPPROTO_IP, unix.IP_FREEBIND, 1)
		// Where it is permitted, this lets resets out after the address has gone.
		setOption(fd, unix.IPPROTO_IP, unix.IP_TRANSPARENT, 1)
	}
	_, _, errno = unix.RawSyscall(unix.SYS_BIND, uintptr(fd), uintptr(unsafe.Pointer(&raw)), size)
	if errno == 0 {
		// The kernel lowers the backlog to net.core.somaxconn.
		_, _, errno = unix.RawSyscall(unix.SYS_LISTEN, uintptr(fd), math.MaxUint16, 0)
	}
	if errno != 0 {
		Close(fd)
		return -1, errno
	}
	return fd, nil
}

// Duplicate returns a new descriptor for an existing listener.
func Duplicate(listener syscall.Conn) (int32, error) {
	fd := -1
	err := WithDescriptor(listener, func(original int) (err error) {
		fd, err = duplicate(original)
		return err
	})
	return int32(fd), err
}

func duplicate(original int) (int, error) {
	if listening, _ := unix.GetsockoptInt(original, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listening == 0 {
		return -1, errors.New("it is not a listening socket")
	}
	if err := unix.SetNonblock(original, true); err != nil {
		return -1, err
	}
	setOption(int32(original), unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	return unix.FcntlInt(uintptr(original), unix.F_DUPFD_CLOEXEC, 0)
}

// Accept takes one client from a listener.
func Accept(listener int32) (int32, netip.AddrPort, unix.Errno) {
	var raw sockaddr
	size := uint32(len(raw))
	fd, _, errno := unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(listener), uintptr(unsafe.Pointer(&raw)), uintptr(unsafe.Pointer(&size)), openFlags, 0, 0)
	return int32(fd), raw.decode(), errno
}

// Connect starts a connection; epoll reports the result. EADDRNOTAVAIL means
// that no source port is free.
func Connect(target netip.AddrPort) (int32, unix.Errno) {
	fd, errno := connect(target, unix.SOCK_STREAM)
	switch errno {
	case 0:
		setOption(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	case unix.EADDRNOTAVAIL:
		// The kernel says the same when it has no source address. UDP, with
		// ports of its own, tells the two apart.
		probe, probeErrno := connect(target, unix.SOCK_DGRAM)
		if probeErrno != 0 {
			return -1, unix.ENETUNREACH
		}
		Close(probe)
	}
	return fd, errno
}

func connect(target netip.AddrPort, kind uintptr) (int32, unix.Errno) {
	raw, family, size := encode(target)
	fd, errno := socket(family, kind)
	if errno != 0 {
		return -1, errno
	}
	_, _, errno = unix.RawSyscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(&raw)), size)
	if errno != 0 && errno != unix.EINPROGRESS {
		Close(fd)
		return -1, errno
	}
	return fd, 0
}

func socket(family, kind uintptr) (int32, unix.Errno) {
	fd, _, errno := unix.RawSyscall(unix.SYS_SOCKET, family, kind|openFlags, 0)
	return int32(fd), errno
}

// Placeholder opens a descriptor only to reserve it. It returns -1 if it cannot.
func Placeholder() int32 {
	fd, _ := unix.Eventfd(0, unix.EFD_CLOEXEC)
	return int32(fd)
}
