package vip

import (
	"net/netip"

	"github.com/cpvip/cpvip/internal/sockdiag"
)

// Connection is a TCP connection with a VIP at its local end.
type Connection struct {
	Local, Remote netip.AddrPort
}

// Connections lists every process's open connections from or to a VIP on this host.
func (h *Host) Connections() (found []Connection, err error) {
	err = h.eachSocket(func(_ sockdiag.Conn, s sockdiag.Socket) error {
		found = append(found, Connection{s.Local, s.Remote})
		return nil
	})
	return found, err
}

// Reset aborts those of Connections that match, whichever process owns them.
// The remote end is told only while the host still has the address. It fails on a
// kernel built without CONFIG_INET_DIAG_DESTROY.
func (h *Host) Reset(match func(Connection) bool) error {
	return h.eachSocket(func(conn sockdiag.Conn, s sockdiag.Socket) error {
		if !match(Connection{s.Local, s.Remote}) {
			return nil
		}
		return conn.Abort(s)
	})
}

func (h *Host) eachSocket(visit func(sockdiag.Conn, sockdiag.Socket) error) error {
	conn, err := sockdiag.Dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	sockets, err := conn.ListOn(h.options.Addresses)
	for _, socket := range sockets {
		if err := visit(conn, socket); err != nil {
			return err
		}
	}
	return err
}
