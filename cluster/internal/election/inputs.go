package election

import (
	"bytes"
	"net"
	"net/netip"
	"time"
)

// Time counts from any fixed moment, and includes the time that the host is suspended.
type Time = time.Duration

// Config has the parameters of a Machine.
type Config struct {
	// VIPs move together. In a failover, only the first one is probed.
	VIPs []netip.Addr
	// Boot identifies this run of the daemon, and should grow from one run to the next.
	Boot uint64
	// Random makes nonces and tokens.
	Random  func() uint64
	Routing Routing
	Settings
}

// Settings may change while a Machine runs.
type Settings struct {
	FailoverTime time.Duration
	Ask          Ask
	// RouteLifetime is how long routers may keep the route of a node that has died.
	RouteLifetime time.Duration
}

// Ask is the kind of conflict check: how a node finds out whether a VIP is in use.
type Ask int

// The kinds of conflict check.
const (
	AskByNeighbor Ask = iota
	// AskByTCP distrusts ARP answers, which some networks give for dead hosts.
	AskByTCP
	// AskByBoth distrusts them once the network has been seen to give them.
	AskByBoth
)

// MAC is an Ethernet address.
type MAC [6]byte

func (m MAC) String() string { return net.HardwareAddr(m[:]).String() }

// lowerThan is the tie-break on which two nodes agree without gossip.
func (m MAC) lowerThan(other MAC) bool { return bytes.Compare(m[:], other[:]) < 0 }

// Link is the state of the VIPs' interfaces on this host.
type Link struct {
	// Up means that every VIP has an interface with a carrier.
	Up bool
	// MACs has this host's address for each VIP, while Up.
	MACs []MAC
	// Leased counts the VIPs that are on this host under cpvip's lease.
	Leased int
	// Foreign means that another program put a VIP on this host.
	Foreign bool
	// Indirect means that this host cannot connect to the first VIP the way a client on the LAN does.
	Indirect bool
	// PeersElsewhere means that the members are on another network than the first VIP's clients.
	PeersElsewhere bool
	// CannotAnnounce means that no router can be told of a VIP. RouteIgnored means that they have been, and none sends its packets here.
	CannotAnnounce, RouteIgnored bool
}

// SightingKind says what a frame about a VIP means.
type SightingKind int

// The kinds of sighting.
const (
	// Answered is a reply to our probe.
	Answered SightingKind = iota
	// Claimed is any other frame sent as the VIP's owner.
	Claimed
	// Probed is another node's probe.
	Probed
)

// Sighting is an ARP or NDP frame about a VIP, from another host.
type Sighting struct {
	Kind SightingKind
	// VIP is an index into Config.VIPs.
	VIP int
	MAC MAC
}

// Node is a member, or a peer that should be one.
type Node struct {
	Address netip.Addr
	Name    string
	Alive   bool
	// Eligible means that its link is up and nothing else on it has a VIP.
	Eligible bool
	// NoBackend has the services for which it reaches no serving backend, and
	// Unreachable those for which others could not reach it when it held the VIP.
	NoBackend, Unreachable ServiceSet
	// Checks means that it has this node's services, and checks them through the VIP.
	Checks  bool
	Drained bool
	// Faulty means that it recently failed to add, probe for or announce the VIP.
	Faulty bool
	// Unsteady means that it recently lost its link, or kept restarting.
	Unsteady bool
	// Boot identifies its daemon's run, and is zero if it has never joined.
	Boot          uint64
	ProbeHandling ProbeHandling
	// LacksFirstVIP means that this node's first VIP is not in its config.
	LacksFirstVIP bool
}

// View is the membership as gossip reports it.
type View struct {
	Self netip.Addr
	// Nodes are in order of succession, and include this one.
	Nodes []Node
	// Partial means that there may be a holder that gossip does not reach.
	Partial bool
	// Pending has the services for which this node does not know yet whether it has a backend.
	Pending ServiceSet
}
