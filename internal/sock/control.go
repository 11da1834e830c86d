package sock

import (
	"errors"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// WithDescriptor calls use with a socket's descriptor.
func WithDescriptor(socket syscall.Conn, use func(fd int) error) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	return control(raw, use)
}

// Control turns a function that prepares a socket into the form that package net takes.
func Control(prepare func(fd int) error) func(network, address string, raw syscall.RawConn) error {
	return func(_, _ string, raw syscall.RawConn) error { return control(raw, prepare) }
}

func control(raw syscall.RawConn, use func(fd int) error) (err error) {
	closed := raw.Control(func(fd uintptr) { err = use(int(fd)) })
	return errors.Join(closed, err)
}

// BindTo binds a socket to an address and to an interface.
func BindTo(fd int, address netip.AddrPort, index int) error {
	var local unix.Sockaddr = &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
	if address.Addr().Is4() {
		local = &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	}
	return errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, index), unix.Bind(fd, local))
}
