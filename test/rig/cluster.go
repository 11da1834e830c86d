// Package rig runs clusters of the real cpvip binary in the lab.
//
//	func TestMain(m *testing.M) { rig.Main(m) }
//
//	c := rig.Start(t, rig.Options{})
//	c.AwaitHolder().PowerOff()
//	c.AwaitHolder()
//	c.AwaitServing()
package rig

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
)

// The usual VIPs.
var (
	VIP  = netip.MustParseAddr("192.0.2.100")
	VIP6 = netip.MustParseAddr("2001:db8::100")
)

const (
	// Port is that of the apiservers, and of the default service.
	Port = 6443
	// Secret is the one in the default config.
	Secret = "a-secret-that-only-the-lab-uses"

	kubeadmCA = "/etc/kubernetes/pki/ca.crt"
)

// Options describe a cluster. The zero value is a kubeadm control plane of three.
type Options struct {
	// Nodes is how many there are: cp1 at 192.0.2.11 and 2001:db8::11, and so on.
	Nodes int
	// VIPs are just [VIP] by default, or [VIP6] with IPv6Only.
	VIPs []netip.Addr
	// Extra is appended to the config, as in "failoverTime: 100ms".
	Extra string
	// Config replaces the three lines that give vip, peers and secret.
	Config string
	// Interfaces name each node's interface; the default is eth0.
	Interfaces []string
	// Connect, if set, gives each node its interfaces and its IP in place of the usual ones.
	Connect func(c *Cluster, host *lab.Host, number int)
	// IPv6Only leaves the hosts without IPv4 addresses.
	IPv6Only bool
	// NoAPIServers leaves each node's apiserver for the test to start.
	NoAPIServers bool
	// NoCAFile leaves /etc/kubernetes/pki/ca.crt for [Node.InstallCA] to write.
	NoCAFile bool
}

// Cluster is a LAN with nodes and a client.
type Cluster struct {
	LAN   *lab.LAN
	CA    *lab.CA
	Nodes []*Node
	// Client is the host at 192.0.2.50 and 2001:db8::50.
	Client *lab.Host
	VIPs   []netip.Addr
	// Config is the file that each node is given at first.
	Config string

	t       lab.TB
	options Options
}

// Start is [New], then [Cluster.Start].
func Start(t lab.TB, options Options) *Cluster {
	t.Helper()
	c := New(t, options)
	c.Start()
	return c
}

// New builds the hosts, with their configs and apiservers, and starts no cpvip.
func New(t lab.TB, options Options) *Cluster {
	t.Helper()
	c := &Cluster{LAN: lab.New(t), CA: lab.NewCA(t), VIPs: options.VIPs, t: t, options: options}
	switch {
	case len(c.VIPs) > 0:
	case options.IPv6Only:
		c.VIPs = []netip.Addr{VIP6}
	default:
		c.VIPs = []netip.Addr{VIP}
	}
	c.Client = c.LAN.Host("client", c.addresses(50)...)
	peers := make([]string, cmp.Or(options.Nodes, 3))
	for i := range peers {
		peers[i] = c.addresses(firstNode + i)[0]
	}
	threeLines := fmt.Sprintf("vip: [%s]\npeers: [%s]\nsecret: %s", yamlList(c.vipNames()), yamlList(peers), Secret)
	c.Config = cmp.Or(options.Config, threeLines) + "\n"
	if options.Extra != "" {
		c.Config += options.Extra + "\n"
	}
	for i := range peers {
		c.AddNode(fmt.Sprintf("cp%d", i+1), firstNode+i)
	}
	return c
}

const firstNode = 11

func (c *Cluster) addresses(number int) []string {
	both := []string{fmt.Sprintf("192.0.2.%d", number), fmt.Sprintf("2001:db8::%d", number)}
	if c.options.IPv6Only {
		return both[1:]
	}
	return both
}

func (c *Cluster) vipNames() []string {
	names := make([]string, len(c.VIPs))
	for i, vip := range c.VIPs {
		names[i] = vip.String()
	}
	return names
}

func yamlList(items []string) string { return `"` + strings.Join(items, `", "`) + `"` }

// AddNode builds one more node, whose addresses end in number, and starts no
// cpvip on it.
func (c *Cluster) AddNode(name string, number int) *Node {
	c.t.Helper()
	iface := "eth0"
	if i := len(c.Nodes); i < len(c.options.Interfaces) {
		iface = c.options.Interfaces[i]
	}
	host := lab.NewHost(c.t, name)
	if c.options.Connect != nil {
		c.options.Connect(c, host, number)
	} else {
		host.Connect(c.LAN, iface, c.addresses(number)...)
	}
	node := &Node{Host: host, Socket: host.Path("/run/cpvip/cpvip.sock"), t: c.t, cluster: c}
	node.API = host.NewAPIServer(lab.APIServerOptions{CA: c.CA, Names: c.vipNames()})
	node.WriteConfig(c.Config)
	if !c.options.NoCAFile {
		node.InstallCA()
	}
	if !c.options.NoAPIServers {
		node.API.Start()
	}
	c.Nodes = append(c.Nodes, node)
	return node
}

// Start runs cpvip on every node, and waits until the cluster has settled.
func (c *Cluster) Start(options ...lab.Option) {
	c.t.Helper()
	for _, node := range c.Nodes {
		node.Launch(options...)
	}
	c.awaitStarted()
}

// StartWith is [Cluster.Start] with the VIP on a chosen node.
func (c *Cluster) StartWith(holder *Node, options ...lab.Option) {
	c.t.Helper()
	holder.Launch(options...)
	c.AwaitHolder()
	for _, node := range c.Others(holder) {
		node.Launch(options...)
	}
	c.awaitStarted()
}

func (c *Cluster) awaitStarted() {
	c.t.Helper()
	c.AwaitSettled()
	// Otherwise a test could pass by the relay.
	if Direct && len(c.Nodes) > 1 && c.hasDefaultService() && strings.Contains(c.Config, "vip:") {
		c.AwaitDirect()
	}
}

func (c *Cluster) hasDefaultService() bool {
	return !c.options.NoAPIServers && (!strings.Contains(c.Config, "services:") || strings.Contains(c.Config, DirectService))
}

// AwaitSettled waits until every connected node that runs cpvip knows the holder
// and all the other such nodes. If all nodes and apiservers were started, it also
// waits until a client would be sent to any of the default service's backends.
func (c *Cluster) AwaitSettled() {
	c.t.Helper()
	var live []*Node
	for _, node := range c.Nodes {
		if node.Running() && node.Connected() {
			live = append(live, node)
		}
	}
	usual := len(live) == len(c.Nodes) && c.hasDefaultService()
	for _, node := range live {
		node.AwaitStatus("the cluster has settled", func(s status.Status) bool {
			if s.Role == status.RoleNone {
				return true
			}
			holders := c.Holders()
			agreed := len(holders) == 1 && holders[0].Name == s.Holder && CountAlive(s) >= len(live)
			return agreed && (!usual || CountBackends(s, status.BackendReady) >= len(live))
		})
	}
}

// Others returns every node but those given.
func (c *Cluster) Others(excluded ...*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return slices.Contains(excluded, n) })
}

// Hosts returns the hosts of nodes, as [lab.LAN.Partition] takes them.
func Hosts(nodes ...*Node) []*lab.Host {
	hosts := make([]*lab.Host, len(nodes))
	for i, node := range nodes {
		hosts[i] = node.Host
	}
	return hosts
}
