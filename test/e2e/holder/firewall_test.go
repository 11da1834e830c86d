package holder

import (
	"net/http"
	"net/netip"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

var (
	// openFilter suits either kind of steering.
	openFilter = lab.Filter{Open: []uint16{gossipPort, rig.Port, privatePort}}
	// documentedFilter is enough only for steering by bpf.
	documentedFilter = lab.Filter{Open: []uint16{gossipPort, rig.Port}}
	gossipOnly       = []uint16{gossipPort}

	withoutBPF = lab.Only(unix.CAP_NET_ADMIN, unix.CAP_NET_RAW)
)

func filterAll(c *rig.Cluster, filter lab.Filter) {
	for _, node := range c.Nodes {
		node.FilterInput(filter)
	}
}

// startBehindFirewalls returns a healthy cluster whose firewalls are open, and its holder.
func startBehindFirewalls(t lab.TB, options rig.Options) (*rig.Cluster, *rig.Node) {
	c := rig.New(t, options)
	filterAll(c, openFilter)
	return c, startHealthy(c)
}

// requireReplaced requires that another node serves in place of one whose port is shut, and that all nodes say so.
func requireReplaced(t *testing.T, c *rig.Cluster, shut *rig.Node, port string) {
	t.Helper()
	successor := c.AwaitHolder(shut)
	for _, vip := range c.VIPs {
		c.AwaitServingAt(c.Client, netip.AddrPortFrom(vip, rig.Port).String())
	}
	for _, node := range c.Nodes {
		awaitPhrases(node, "cannot-serve", shut.Name, port)
		if s := node.Status(); !slices.Equal(rig.Member(s, shut.Name).Unreachable, []string{apiService}) {
			t.Errorf("%s has these members: %+v", node, s.Members)
		}
	}
	shut.AwaitReadyz(http.StatusServiceUnavailable)
	awaitReachable(t, c.Nodes, successor)
	staysPut(t, c, successor, aWhile)
}

func TestFirewalledHolderIsReplaced(t *testing.T) {
	type scene struct {
		options rig.Options
		filter  lab.Filter
	}
	inParallel(t, map[string]scene{
		"dropped":             {},
		"reset, of two nodes": {rig.Options{Nodes: 2}, lab.Filter{Refusal: lab.Reset}},
		"prohibited":          {filter: lab.Filter{Refusal: lab.Prohibit}},
		"IPv6 only":           {options: rig.Options{Nodes: 2, IPv6Only: true}},
		"IPv4 of dual stack":  {rig.Options{Nodes: 2, VIPs: dualStack}, lab.Filter{Only: lab.IPv4}},
		"IPv6 of dual stack":  {rig.Options{VIPs: dualStack}, lab.Filter{Only: lab.IPv6}},
	}, func(t *testing.T, s scene) {
		c, holder := startBehindFirewalls(t, s.options)
		moves := c.ForbidTwoHolders()
		// Neither an established connection nor a client of the other family shows that this one gets in.
		c.OpenWatch(c.Client, c.Endpoint())
		for _, vip := range c.VIPs {
			rig.StartProbe(t, 200*time.Millisecond, func() error { return c.Try(c.Client, netip.AddrPortFrom(vip, rig.Port).String()) })
		}
		s.filter.Open = gossipOnly
		holder.FilterInput(s.filter)
		requireReplaced(t, c, holder, "6443")
		requireMoves(t, moves, 1)
	})
}

func TestHoldersOwnClientsDoNotHideItsFirewall(t *testing.T) {
	t.Parallel()
	c, holder := startBehindFirewalls(t, rig.Options{Nodes: 2})
	pod := holder.Behind("pod", lab.Routed)
	keepAsking(t, c, pod)
	keepAsking(t, c, holder.Host)
	holder.FilterInput(lab.Filter{Open: gossipOnly, Trusted: []netip.Addr{pod.IP}})
	requireReplaced(t, c, holder, "6443")
}

func TestFirewalledNodeIsPassedOver(t *testing.T) {
	t.Parallel()
	c, shut := startBehindFirewalls(t, rig.Options{})
	shut.FilterInput(lab.Filter{Open: gossipOnly})
	requireReplaced(t, c, shut, "6443")
	holder, moves := c.AwaitHolder(), c.ForbidTwoHolders()
	holder.PowerOff()
	c.AwaitHolder(holder, shut)
	c.AwaitServing()
	requireMoves(t, moves, 1)
}

func TestFirewallOnAStandbyMovesNothing(t *testing.T) {
	inParallel(t, sizes, func(t *testing.T, nodes int) {
		c, holder := startBehindFirewalls(t, rig.Options{Nodes: nodes})
		c.Nodes[1].FilterInput(lab.Filter{Open: gossipOnly})
		staysPut(t, c, holder, verdictTime)
		awaitReachable(t, c.Nodes, holder)
	})
}

func TestReloadOfAFirewallMovesNothing(t *testing.T) {
	t.Parallel()
	c, holder := startBehindFirewalls(t, rig.Options{Nodes: 2})
	c.ForbidMoves()
	attempts := holder.Tap(func(f lab.Frame) bool { return !f.Sent && opensConnection(f, rig.Port) })
	holder.FilterInput(lab.Filter{Open: gossipOnly, Refusal: lab.Reset})
	seen := len(attempts.Frames())
	lab.Eventually(t, "a probe is refused", func() bool { return len(attempts.Frames()) > seen })
	holder.FilterInput(openFilter)
	staysPut(t, c, holder, verdictTime)
	awaitVerdict(t, c.Nodes, status.Healthy, apiService, "true")
}

// requireDownAndStill requires that each node is tried at most once, and that all then name the ports.
func requireDownAndStill(t *testing.T, c *rig.Cluster, moves *rig.HolderWatch, ports ...string) (holder *rig.Node) {
	t.Helper()
	c.AwaitAllUnreachable()
	holder = c.AwaitHolder()
	staysPut(t, c, holder, verdictTime)
	if moves.Moves() >= len(c.Nodes) {
		t.Errorf("the VIP moved %d times among %d nodes", moves.Moves(), len(c.Nodes))
	}
	awaitVerdict(t, c.Nodes, status.Down, apiService, "false")
	for _, node := range c.Nodes {
		awaitPhrases(node, "service-unreachable", ports...)
		node.AwaitReadyz(http.StatusServiceUnavailable)
		requireWaitFails(t, node, "6443")
	}
	return holder
}

func TestFirewallOnEveryNodeIsAnOutage(t *testing.T) {
	type scene struct {
		nodes       int
		refusal     lab.Refusal
		openStandby bool
	}
	inParallel(t, map[string]scene{
		"until a standby is opened":  {nodes: 3, refusal: lab.Drop, openStandby: true},
		"until the holder is opened": {nodes: 2, refusal: lab.Reset},
	}, func(t *testing.T, s scene) {
		c, _ := startBehindFirewalls(t, rig.Options{Nodes: s.nodes})
		moves := c.ForbidTwoHolders()
		filterAll(c, lab.Filter{Open: gossipOnly, Refusal: s.refusal})
		opened := requireDownAndStill(t, c, moves, "6443")
		want := moves.Moves()
		if s.openStandby {
			opened, want = c.Others(opened)[1], want+1
		}
		opened.FilterInput(openFilter)
		c.AwaitServing()
		awaitReachable(t, c.Nodes, opened)
		requireMoves(t, moves, want)
	})
}

func TestFirewallThatAdmitsOnlyClientsMovesNothing(t *testing.T) {
	inParallel(t, map[string]int{"on the holder": 1, "on every node": 3}, func(t *testing.T, filtered int) {
		c, holder := startBehindFirewalls(t, rig.Options{})
		c.ForbidMoves()
		keepAsking(t, c, c.Client)
		for _, node := range c.Nodes[:filtered] {
			node.FilterInput(lab.Filter{Open: gossipOnly, Trusted: []netip.Addr{c.Client.IP}})
		}
		staysPut(t, c, holder, verdictTime)
		requireNobodyCanTell(t, c, holder)
	})
}

// Kubernetes clients keep their connections, so minutes can pass without a new one.
func TestFirewallThatAdmitsOnlyClientsMovesNothingWhenTheyGoQuiet(t *testing.T) {
	t.Parallel()
	c, holder := startBehindFirewalls(t, rig.Options{Nodes: 2})
	client, watch := keepAsking(t, c, c.Client), c.OpenWatchOn(holder, c.Client)
	holder.FilterInput(lab.Filter{Open: gossipOnly, Trusted: []netip.Addr{c.Client.IP}})
	staysPut(t, c, holder, verdictTime)
	client.Stop()
	staysPut(t, c, holder, 2*verdictTime)
	requireFlowing(t, c, watch)
	requireNobodyCanTell(t, c, holder)
}

func requireNobodyCanTell(t *testing.T, c *rig.Cluster, holder *rig.Node) {
	t.Helper()
	for _, node := range c.Nodes {
		if v := node.Verdict(); v.Code != 0 || v.Health != status.Healthy && v.Health != status.Degraded || v.Reachable(apiService) != "" {
			t.Errorf("status on %s exited with %d: health is %q, and reachable %q", node, v.Code, v.Health, v.Reachable(apiService))
		}
	}
	holder.AwaitReadyz(http.StatusOK)
}

func TestShutPrivatePortIsNamed(t *testing.T) {
	rig.NeedsRelay(t, "it runs without BPF")
	t.Parallel()
	c := rig.New(t, rig.Options{})
	filterAll(c, openFilter)
	startHealthy(c, withoutBPF)
	moves := c.ForbidTwoHolders()
	// Each node's own 6443 stays open, which must not pass for a repair.
	filterAll(c, documentedFilter)
	holder := requireDownAndStill(t, c, moves, "6443", "7642")

	filterAll(c, openFilter)
	c.AwaitServing()
	awaitReachable(t, c.Nodes, holder)
}

func TestHolderThatFellBackToNFTablesGivesWayToBPF(t *testing.T) {
	if lab.Rootless() {
		t.Skip("the kernel refuses BPF programs in a user namespace; run as root")
	}
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 2})
	filterAll(c, documentedFilter)
	c.Nodes[0].Start(withoutBPF)
	holder := c.AwaitHolder()
	moves := c.ForbidTwoHolders()
	c.Nodes[1].Start()
	requireReplaced(t, c, holder, "6443")
	requireMoves(t, moves, 1)
}

func TestServiceOnEveryAddressIsCheckedToo(t *testing.T) {
	t.Parallel()
	c, holder := startBehindFirewalls(t, rig.Options{Nodes: 2, Extra: "services: [{name: " + apiService + ", port: 7642, address: 0.0.0.0, backendPort: 6443}]\nsteering: listen"})
	awaitReachable(t, c.Nodes, holder)
	holder.FilterInput(documentedFilter)
	c.AwaitHolder(holder)
	c.AwaitServingAt(c.Client, netip.AddrPortFrom(rig.VIP, privatePort).String())
}

func TestRangeThatIsOpenOnlyInPartMovesNothing(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 2, Extra: "steering: listen\nservices: [{name: ports, port: 30000-30099, check: none}]"})
	filterAll(c, lab.Filter{Open: []uint16{gossipPort, 30099}})
	holder := startHealthy(c)
	staysPut(t, c, holder, 2*verdictTime)
	awaitVerdict(t, c.Nodes, status.Healthy, "ports", "")
}

func TestClientsOfOneFamilySpeakForAFirewallThatDropsOnlyPeers(t *testing.T) {
	t.Parallel()
	c, holder := startBehindFirewalls(t, rig.Options{VIPs: dualStack})
	keepAsking(t, c, c.Client)
	filterAll(c, lab.Filter{Open: gossipOnly, Trusted: []netip.Addr{c.Client.IP, c.Client.IP6}})
	staysPut(t, c, holder, 2*verdictTime)
}
