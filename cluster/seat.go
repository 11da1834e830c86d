package cluster

import (
	"context"
	"errors"
	"net"
	"net/netip"
)

// Seat is how the election controls the VIPs on this host, and the clients that use them. The election calls its
// functions from its own loop, so only Wake may take long. All but Hold, Release and Evict may be called concurrently.
//
// The first seven fields are required. The rest are optional, and so is any field added later.
type Seat struct {
	Link func() Link
	// Sightings returns every frame that has arrived since the last call.
	Sightings func() []Sighting
	// Changed receives when Link or Sightings may have something new.
	Changed <-chan struct{}
	// Hold adds the VIPs, or renews them, with a lease of three seconds.
	Hold func() error
	// Release resets the clients on this host, then removes the VIPs.
	Release func() error
	// Probe asks who has a VIP, and Announce says that this host has it.
	Probe, Announce func(vip netip.Addr) error

	// AnnounceByReply is the second form of announcement, for IPv4.
	AnnounceByReply func(vip netip.Addr) error
	// NeighborMAC returns the hardware address last seen for a host, or nil. It
	// lets a Problem name the peer that has a VIP.
	NeighborMAC func(host netip.Addr) net.HardwareAddr
	// Evict resets the clients that remain after Release.
	Evict func()

	// ClientCounts returns a number that changes whenever Clients would, and how many
	// connections have come from other hosts so far. Without it or Node.Arrived, this node
	// counts as idle, and yields to any second holder that has clients.
	ClientCounts func() (generation, remote uint64)
	// Clients lists the connections from other hosts to the VIPs, for a
	// successor to wake. It needs ClientCounts and Wake.
	Clients func() []Connection
	// Wake makes another holder's clients reconnect, and returns how many it reached.
	Wake func(ctx context.Context, clients []Connection) int
}

func (s *Seat) check() error {
	switch {
	case s.Link == nil || s.Sightings == nil || s.Changed == nil || s.Hold == nil || s.Release == nil || s.Probe == nil || s.Announce == nil:
		return errors.New("a seat needs Link, Sightings, Changed, Hold, Release, Probe and Announce")
	case (s.Clients == nil) != (s.Wake == nil) || s.Clients != nil && s.ClientCounts == nil:
		return errors.New("a seat that wakes clients needs all of Clients, ClientCounts and Wake")
	}
	return nil
}

// setDefaults makes the optional functions that are unset do nothing.
func (s *Seat) setDefaults() {
	if s.AnnounceByReply == nil {
		s.AnnounceByReply = func(netip.Addr) error { return nil }
	}
	if s.NeighborMAC == nil {
		s.NeighborMAC = func(netip.Addr) net.HardwareAddr { return nil }
	}
	if s.Evict == nil {
		s.Evict = func() {}
	}
	if s.ClientCounts == nil {
		s.ClientCounts = func() (uint64, uint64) { return 0, 0 }
	}
	if s.Clients == nil {
		s.Clients = func() []Connection { return nil }
		s.Wake = func(context.Context, []Connection) int { return 0 }
	}
}

// Link is the state of the VIPs' interfaces.
type Link struct {
	// Up means that the VIPs could be held now.
	Up bool
	// MACs has the hardware address of each VIP's interface, in the order of
	// the VIPs. The link counts as down while one is missing.
	MACs []net.HardwareAddr
	// Addresses are the host's own on those interfaces, where it has one.
	Addresses []netip.Addr
	// Leased counts the VIPs on the host that Hold added, including those of an earlier process.
	Leased int
	// Foreign means that another program put a VIP on the host.
	Foreign bool
	// Indirect lists the VIPs that this host does not reach the way a client on the LAN
	// does. A failed connection to one of them is not held against the holder.
	Indirect []netip.Addr
	// PeersElsewhere means that the nodes gossip on another network, so their silence says nothing about the first VIP's.
	PeersElsewhere bool
	// These are for Options.Routing. CannotAnnounce means that no router can be told of a VIP.
	// RouteIgnored means that this node holds the VIPs, and no router sends their packets here.
	CannotAnnounce, RouteIgnored bool
}

// Sighting is an ARP or NDP frame about a VIP, from another host.
type Sighting struct {
	Address netip.Addr
	MAC     net.HardwareAddr
	// Probe means that the sender asks who has the address. Otherwise it has it.
	Probe bool
	// Answer means that the frame replies to a probe of ours.
	Answer bool
}

// Connection is a client's TCP connection, with a VIP at its local end.
type Connection struct {
	Local, Remote netip.AddrPort
}
