//go:build programs

package routed

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/racks"
	"github.com/cpvip/cpvip/test/rig"
)

const protocol = 123

func countRoutes(t *testing.T, node *rig.Node, table int) int {
	t.Helper()
	routes, err := node.Netlink().RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: table, Protocol: protocol}, netlink.RT_FILTER_TABLE|netlink.RT_FILTER_PROTOCOL)
	lab.Check(t, err)
	return len(routes)
}

func TestTheHostsOwnDaemonAnnouncesTheRoute(t *testing.T) {
	t.Parallel()
	for program, table := range map[racks.Program]int{racks.BIRD: 1000, racks.FRR: 254} {
		t.Run(program.String(), func(t *testing.T) {
			t.Parallel()
			n := racks.New(t, racks.Options{
				Routers: onlyBIRD, VIPs: dualStack, BFD: true, Announce: fmt.Sprintf("announce: route\nroute: {table: %d, protocol: %d}", table, protocol),
			})
			cp1, cp2, cp3 := n.Nodes[0], n.Nodes[1], n.Nodes[2]
			n.StartRouters()
			cp1.Start()
			if message := cp1.AwaitWarning("route-filtered"); !strings.Contains(message, "BGP daemon") {
				t.Errorf("with no BGP daemon, the warning is: %s", message)
			}
			for _, node := range n.Nodes {
				own := n.OnNode(node.Host, program)
				own.Learn = table
				own.Start()
			}
			lab.Eventually(t, "the nodes' daemons have their sessions", func() bool { return strings.Count(n.Routers[0].Birdc("show protocols"), "Established") == 3 })
			n.AwaitRouted(cp1)
			cp2.Launch()
			cp3.Launch()
			n.AwaitReady()
			awaitServed(n)
			if got := [...]int{countRoutes(t, cp1, table), countRoutes(t, cp2, table), countRoutes(t, cp3, table)}; got != [...]int{2, 0, 0} {
				t.Errorf("the nodes have %v routes", got)
			}

			t.Log("a restart in place, and a handover")
			watch := n.OpenWatch(n.Client, n.Endpoint())
			cp1.MustCLI("restart")
			requireAlive(t, n, watch)
			withoutRefusals(t, n, func() {
				cp1.MustCLI("handover", "cp2")
				n.AwaitRouted(cp2)
				lab.Eventually(t, "the VIP has left cp1", func() bool { return !cp1.Holds() && countRoutes(t, cp1, table) == 0 })
			})
			awaitEnd(t, watch)

			t.Log("the holder's daemon is killed")
			cp2.Kill()
			lab.Within(t, lab.Patience/3, "its routes are gone", func() bool { return countRoutes(t, cp2, table) == 0 })
			next, last := cp1, cp3
			if n.AwaitRoutedAway(cp2) == cp3 {
				next, last = cp3, cp1
			}
			awaitServed(n)

			t.Log("the next holder dies")
			watch = openKnownWatch(n, n.Client, last)
			n.PowerOff(next)
			n.AwaitRouted(last)
			awaitEnd(t, watch)

			last.Kill()
			last.MustCLI("cleanup")
			if last.Holds() || countRoutes(t, last, table) > 0 {
				t.Error("cleanup has left the VIP or its route")
			}
		})
	}
}

func TestTheKernelRouteFollowsTheEvidence(t *testing.T) {
	slow(t)
	t.Parallel()
	const table = 254
	n := racks.New(t, racks.Options{Routers: onlyBIRD, NoAPIServers: true, Announce: fmt.Sprintf("announce: route\nroute: {protocol: %d}", protocol)})
	cp1, cp2, cp3 := n.Nodes[0], n.Nodes[1], n.Nodes[2]
	n.StartRouters()
	for _, node := range n.Nodes {
		own := n.OnNode(node.Host, racks.BIRD)
		own.Learn = table
		own.Start()
	}
	lab.Eventually(t, "the nodes' daemons have their sessions", func() bool { return strings.Count(n.Routers[0].Birdc("show protocols"), "Established") == 3 })
	awaitWithdrawn := func(node *rig.Node) {
		lab.Eventually(t, node.Name+" has no route", func() bool { return countRoutes(t, node, table) == 0 })
	}

	t.Log("the first node announces before any apiserver exists")
	cp1.Launch()
	n.AwaitRouted(cp1)
	for _, node := range n.Nodes {
		node.API.Start()
	}
	cp2.Launch()
	cp3.Launch()
	n.AwaitReady()
	awaitServed(n)

	t.Log("the holder is drained")
	withoutRefusals(t, n, func() {
		cp3.MustCLI("drain", "cp1", "--timeout", "500ms")
		n.AwaitRouted(cp2)
		awaitWithdrawn(cp1)
	})

	t.Log("a holder whose firewall shuts the port is replaced")
	cp2.FilterInput(lab.Filter{Open: []uint16{7640, 179}})
	n.AwaitRouted(cp3)
	awaitWithdrawn(cp2)
	awaitServed(n)
}

func TestAKeyThatAHolderRefusesChangesRightAfterAHandover(t *testing.T) {
	t.Parallel()
	n := startWithOwnBIRD(t, racks.Options{Routers: onlyBIRD, BFD: true})
	old := n.Nodes[0]
	old.WriteConfig(n.Config + "\nsteering: nftables\n")
	old.RequireRefusal(1, "run `cpvip handover` first", "restart")
	old.MustCLI("handover")
	old.MustCLI("restart")
	if s := old.Status(); s.Steering != "nftables" || old.Holds() {
		t.Errorf("it steers by %s; has the VIP: %v", s.Steering, old.Holds())
	}
	n.AwaitRoutedAway(old)
	awaitServed(n)
}

func TestAHolderWhoseOwnDaemonHasNoSessionIsReplaced(t *testing.T) {
	t.Parallel()
	n := startWithOwnBIRD(t, racks.Options{Routers: onlyBIRD, BFD: true})
	n.OnNode(n.Nodes[0].Host, racks.BIRD).Birdc("disable r1")
	n.AwaitRoutedAway(n.Nodes[0])
	awaitServed(n)
}

// A container's processes all die together.
func TestTheRoutesEndEvenIfTheirGuardIsKilledToo(t *testing.T) {
	slow(t)
	t.Parallel()
	n := racks.New(t, racks.Options{Nodes: 1, Routers: onlyBIRD, VIPs: dualStack, BFD: true, Announce: "announce: route"})
	node, router := n.Nodes[0], n.Routers[0]
	// The kernel looks for expired routes only twice a minute by default.
	node.Sysctl("net/ipv6/route/gc_interval", "1")
	startOwnBIRDs(t, n)
	children, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", node.Daemon.PID()))
	var guard int
	for _, file := range children {
		listed, _ := os.ReadFile(file)
		_, _ = fmt.Sscan(string(listed), &guard)
	}
	if guard == 0 {
		t.Fatal("the daemon has no guard")
	}
	node.Daemon.Freeze()
	lab.Check(t, syscall.Kill(guard, syscall.SIGKILL))
	node.Kill()
	lab.Within(t, lab.Patience/3, "the router has no IPv4 route", func() bool { return !router.NextHop(racks.VIP).IsValid() })
	lab.Eventually(t, "the router has no IPv6 route", func() bool { return !router.NextHop(racks.VIP6).IsValid() })
}
