// Package netif reads and edits this host's interfaces by netlink: where each
// VIP belongs, which VIPs are on the host, who added them, and how their
// replies are routed.
package netif

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Options say which VIPs are meant, and where they go.
type Options struct {
	Addresses []netip.Addr
	// Interface is where they go. If it is empty, each goes where its subnet is.
	Interface string
	// Prefixes are the addresses whose subnet is known, with its length.
	Prefixes []netip.Prefix
	// Peers are the nodes' own addresses, which usually include one of this host's.
	Peers []netip.Addr
	// Routed means that routers bring the clients, so the VIPs go on lo unless Interface is set.
	Routed bool
	// Routers are those that the host is known to use, beside its default gateway.
	Routers []netip.Addr
}

// Conn is a connection to the kernel's routing, which serves one request at a time.
type Conn struct {
	routes *netlink.Handle
	// leases has the socket for Lease, since a Handle keeps its own private.
	leases map[int]*nl.SocketHandle
}

// Dial needs no privileges, though editing does.
func Dial() (*Conn, error) {
	routes, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	socket, err := nl.Subscribe(unix.NETLINK_ROUTE)
	if err != nil {
		routes.Close()
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	c := &Conn{routes, map[int]*nl.SocketHandle{unix.NETLINK_ROUTE: {Socket: socket}}}
	// The library's own limit is a minute, which is twenty leases.
	limit := unix.NsecToTimeval(LeaseTime.Nanoseconds())
	if err := errors.Join(routes.SetSocketTimeout(LeaseTime), socket.SetSendTimeout(&limit), socket.SetReceiveTimeout(&limit)); err != nil {
		c.Close()
		return nil, fmt.Errorf("limit netlink requests: %w", err)
	}
	return c, nil
}

// Close closes the sockets.
func (c *Conn) Close() {
	c.routes.Close()
	c.leases[unix.NETLINK_ROUTE].Close()
}

// NeighborMAC returns the hardware address that the kernel last saw for a host on the LAN, or nil.
func (c *Conn) NeighborMAC(address netip.Addr) net.HardwareAddr {
	neighbors, _ := c.routes.NeighList(0, netlink.FAMILY_ALL)
	for _, entry := range neighbors {
		if entry.IP.Equal(address.AsSlice()) && len(entry.HardwareAddr) > 0 {
			return entry.HardwareAddr
		}
	}
	return nil
}
