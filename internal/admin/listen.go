package admin

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/sock"
)

func (h *HTTP) listen(address netip.AddrPort) (*boundedListener, error) {
	// The address may not be here yet, and one file may list those of all nodes.
	free := net.ListenConfig{Control: sock.Control(func(fd int) error { return syscall.SetsockoptInt(fd, syscall.SOL_IP, syscall.IP_FREEBIND, 1) })}
	free.SetMultipathTCP(false)
	listener, err := free.Listen(context.Background(), network(h.config.Listen, address), address.String())
	if err != nil {
		return nil, diag.ErrorWithFix(fmt.Errorf("cannot serve HTTP on %s (%w)", address, rootCause(err)), "Free that port, or set http.listen.")
	}
	return &boundedListener{Listener: listener}, nil
}

// network returns the families in which to bind address, given the listed addresses.
func network(listed []netip.AddrPort, address netip.AddrPort) string {
	switch {
	case address.Addr().Is4():
		return "tcp4"
	case slices.ContainsFunc(listed, func(other netip.AddrPort) bool { return other.Addr().Is4() }):
		return "tcp6" // Otherwise [::] would take the IPv4 port too.
	default:
		return "tcp"
	}
}

// covers reports whether one of the listed addresses is address, or a wildcard that includes it.
func covers(listed []netip.AddrPort, address netip.AddrPort) bool {
	return slices.ContainsFunc(listed, func(own netip.AddrPort) bool {
		hasFamily := own.Addr().Is4() == address.Addr().Is4() || network(listed, own) == "tcp"
		return own == address || own.Port() == address.Port() && own.Addr().IsUnspecified() && hasFamily
	})
}
