// Package racks builds routed networks in the lab, with real BIRD and FRR as their routers. Each node is
// alone in its rack, and the clients are beyond the routers.
package racks

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// The VIPs are in no rack's subnet.
var (
	VIP  = netip.MustParseAddr("203.0.113.100")
	VIP6 = netip.MustParseAddr("2001:db8:ffff::100")
)

const (
	// RouterAS is that of the routers next to the clients.
	RouterAS = 65000
	// PasswordFile is where each node has Options.Password.
	PasswordFile = "/etc/cpvip/bgp-password"
)

// Options describe a network. The zero value has three racks, each with its own AS, and two BIRD routers that are in all of them.
type Options struct {
	Nodes int
	// Routers has the program of each router.
	Routers []Program
	// Leaves gives each rack a BIRD router of its own instead, with one more router between those and the client.
	Leaves bool
	// Multihop gives each node a session with that router too, through its leaf.
	Multihop bool
	// IBGP puts each node in the AS of its routers.
	IBGP bool
	// IPv6 makes the sessions and the gossip use IPv6.
	IPv6 bool
	VIPs []netip.Addr
	BFD  bool
	// FastBFD makes the routers send every 100 ms, which a busy machine cannot keep up with. Otherwise it is every second.
	FastBFD  bool
	Password string
	// Announce replaces the bgp section, as in "announce: route".
	Announce string
	// BGP is added to the bgp section, as in "holdTime: 3s", and Extra to the config.
	BGP, Extra   string
	NoAPIServers bool
}

// Network is a cluster with its routers.
type Network struct {
	*rig.Cluster
	// Routers are those next to the clients, and Clients has a client behind each. The first is Cluster.Client.
	Routers []*Router
	Clients []*lab.Host
	// Leaves and Racks have an entry for each node. There are no leaves unless the options ask for them.
	Leaves []*Router
	Racks  []*lab.LAN

	t       lab.TB
	options Options
}

// Start is New, and then starts the routers and the nodes, with cp1 as the holder.
func Start(t lab.TB, options Options) *Network {
	t.Helper()
	n := New(t, options)
	n.StartRouters()
	n.StartNodes()
	return n
}

// New builds the network, and starts neither routers nor cpvip.
func New(t lab.TB, options Options) *Network {
	t.Helper()
	n := &Network{t: t, options: options}
	if len(options.VIPs) == 0 {
		options.VIPs = []netip.Addr{VIP}
	}
	programs := options.Routers
	if options.Leaves {
		programs = []Program{BIRD}
	} else if len(programs) == 0 {
		programs = []Program{BIRD, BIRD}
	}
	for i, program := range programs {
		n.Routers = append(n.Routers, n.newRouter(fmt.Sprint("r", i+1), program, RouterAS, i+1))
	}
	n.Cluster = rig.New(t, rig.Options{Nodes: options.Nodes, VIPs: options.VIPs, NoAPIServers: options.NoAPIServers, Connect: n.connect})
	for i, router := range n.Routers {
		nic := router.Connect(n.LAN, "core", fmt.Sprintf("192.0.2.%d", i+1), fmt.Sprintf("2001:db8::%d", i+1))
		client := n.Client
		if i > 0 {
			client = n.LAN.Host(fmt.Sprint("client", i+1), fmt.Sprintf("192.0.2.%d", 50+i), fmt.Sprintf("2001:db8::%d", 50+i))
		}
		setGateway(t, client, nic)
		n.Clients = append(n.Clients, client)
	}
	for i, leaf := range n.Leaves {
		n.joinLeaf(leaf, i+1)
	}
	n.Config = n.config()
	for _, node := range n.Nodes {
		node.WriteConfig(n.Config)
		if options.Password != "" {
			node.WriteFile(PasswordFile, options.Password+"\n")
		}
	}
	return n
}

// rackAddresses has the family of the sessions first.
func (n *Network) rackAddresses(rack, host int) []string {
	both := []string{fmt.Sprintf("198.51.100.%d/27", 32*rack+host), fmt.Sprintf("2001:db8:%d::%d/64", rack, host)}
	if n.options.IPv6 {
		slices.Reverse(both)
	}
	return both
}

func (n *Network) connect(_ *rig.Cluster, host *lab.Host, _ int) {
	lan, rack := lab.New(n.t), len(n.Racks)+1
	n.Racks = append(n.Racks, lan)
	host.Connect(lan, "eth0", n.rackAddresses(rack, 11)...)
	routers := n.Routers
	if n.options.Leaves {
		routers = []*Router{n.newRouter(fmt.Sprint("leaf", rack), BIRD, uint32(65100+rack), 100+rack)}
		n.Leaves = append(n.Leaves, routers[0])
	}
	for i, router := range routers {
		nic := router.Connect(lan, fmt.Sprint("rack", rack), n.rackAddresses(rack, i+1)...)
		as := uint32(RouterAS + rack)
		if n.options.IBGP {
			as = router.AS
		}
		router.Neighbors = append(router.Neighbors, &Neighbor{
			Name: host.Name, Local: nic.IP, Address: host.IP, AS: as, BFD: n.options.BFD, Password: n.options.Password,
		})
		// The racks take turns, so that every router carries some of the nodes' traffic.
		if i == (rack-1)%len(routers) {
			setGateway(n.t, host, nic)
		}
	}
}

func (n *Network) joinLeaf(leaf *Router, rack int) {
	spine := n.Routers[0]
	nic := leaf.Connect(n.LAN, "core", fmt.Sprintf("192.0.2.%d", 100+rack), fmt.Sprintf("2001:db8::%d", 100+rack))
	leaf.Neighbors = append(leaf.Neighbors, &Neighbor{Name: spine.Name, Local: nic.IP, Address: spine.IP, AS: spine.AS, Export: true})
	spine.Neighbors = append(spine.Neighbors, &Neighbor{Name: leaf.Name, Local: spine.IP, Address: nic.IP, AS: leaf.AS, Export: true})
	if n.options.Multihop {
		session := *leaf.Neighbors[0]
		session.Local, session.Multihop = spine.IP, true
		spine.Neighbors = append(spine.Neighbors, &session)
	}
}

func (n *Network) config() string {
	var vips, peers []string
	for _, vip := range n.VIPs {
		vips = append(vips, fmt.Sprintf("%q", vip))
	}
	var routers strings.Builder
	for _, node := range n.Nodes {
		peers = append(peers, fmt.Sprintf("%q", node.IP))
		for _, router := range slices.Concat(n.Routers, n.Leaves) {
			if session := router.Neighbor(node.Name); session != nil {
				fmt.Fprintf(&routers, "    - {address: %q, as: %d, localAS: %d, nodes: [%q], bfd: %t", session.Local, router.AS, session.AS, node.IP, session.BFD)
				if session.Password != "" {
					routers.WriteString(", passwordFile: " + PasswordFile)
				}
				routers.WriteString("}\n")
			}
		}
	}
	announce := cmp.Or(n.options.Announce, fmt.Sprintf("announce: bgp\nbgp:\n  %s\n  routers:\n%s", n.options.BGP, &routers))
	return fmt.Sprintf("vip: [%s]\npeers: [%s]\nsecret: %s\n%s\n%s\n", strings.Join(vips, ", "), strings.Join(peers, ", "), rig.Secret, announce, n.options.Extra)
}

// StartRouters starts every router.
func (n *Network) StartRouters() {
	n.t.Helper()
	for _, router := range slices.Concat(n.Routers, n.Leaves) {
		router.Start()
	}
	for _, leaf := range n.Leaves {
		for _, node := range n.Nodes {
			lab.Eventually(n.t, leaf.Name+" reaches "+node.Name, func() bool { return len(leaf.routesTo(node.IP)) > 0 })
		}
	}
}

// StartNodes makes cp1 the holder, and waits until all is healthy.
func (n *Network) StartNodes() {
	n.t.Helper()
	n.Nodes[0].Launch()
	n.AwaitRouted(n.Nodes[0])
	for _, node := range n.Nodes[1:] {
		node.Launch()
	}
	n.AwaitReady()
}

// AwaitReady waits until every node says that all is healthy, and has announced all that it will.
func (n *Network) AwaitReady() {
	n.t.Helper()
	for _, node := range n.Nodes {
		node.AwaitStatus("it is healthy, and has announced its route", func(s status.Status) bool {
			return s.Health() == status.Healthy && !slices.ContainsFunc(s.Routing.Sessions, func(s status.Session) bool { return len(s.Announced) == 0 })
		})
	}
}

// RoutedTo returns the node to which all routers send every VIP, or nil. It asks their kernels.
func (n *Network) RoutedTo() (chosen *rig.Node) {
	n.t.Helper()
	for _, vip := range n.VIPs {
		for _, router := range slices.Concat(n.Routers, n.Leaves) {
			node := n.follow(router, vip, 3)
			if node == nil || chosen != nil && chosen != node {
				return nil
			}
			chosen = node
		}
	}
	return chosen
}

func (n *Network) follow(router *Router, vip netip.Addr, hops int) *rig.Node {
	next := router.NextHop(vip)
	if !next.IsValid() || hops == 0 {
		return nil
	}
	for _, node := range n.Nodes {
		if node.Has(next) {
			return node
		}
	}
	for _, other := range slices.Concat(n.Routers, n.Leaves) {
		if other.Has(next) {
			return n.follow(other, vip, hops-1)
		}
	}
	return nil
}

// AwaitRouted waits until a node says that it is the holder, and all routers send the VIPs to it.
func (n *Network) AwaitRouted(node *rig.Node) {
	n.t.Helper()
	node.AwaitStatus("it is the holder, and the routers lead to it", func(s status.Status) bool { return s.Role == status.RoleHolder && n.RoutedTo() == node })
}

// AwaitRoutedAway is AwaitRouted, for whichever node follows a holder.
func (n *Network) AwaitRoutedAway(from *rig.Node) (next *rig.Node) {
	n.t.Helper()
	lab.Eventually(n.t, "the routers lead to a new holder", func() bool {
		next = n.RoutedTo()
		return next != nil && next != from && next.Status().Role == status.RoleHolder
	})
	return next
}

// PowerOff is [rig.Node.PowerOff], for a node whose VIPs are on lo.
func (n *Network) PowerOff(node *rig.Node) {
	n.t.Helper()
	node.Detach()
	node.Kill()
	node.API.Kill()
}
