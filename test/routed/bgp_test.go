//go:build programs

package routed

import (
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/racks"
	"github.com/cpvip/cpvip/test/rig"
)

func TestALifeOverThreeRacks(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]racks.Options{
		"eBGP over IPv4": {},
		"iBGP over IPv6": {IBGP: true, IPv6: true, Extra: "steering: nftables"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options.Routers, options.VIPs, options.Password, options.BFD = birdAndFRR, dualStack, "the-md5-password", true
			options.BGP = `communities: ["65001:100", "65001:1:200"]`
			n := racks.Start(t, options)
			cp1, cp2, cp3 := n.Nodes[0], n.Nodes[1], n.Nodes[2]
			awaitServed(n)
			for _, vip := range n.VIPs {
				awaitPaths(t, n.Routers[0], vip, []string{"[cp1 ", "[cp2 ", "[cp3 ", "(65001,100)", "(65001, 1, 200)"})
				awaitPaths(t, n.Routers[1], vip, []string{"3 available", "65001:100", "65001:1:200"})
			}
			cp3.AwaitStatus("a check has come through the routers", func(s status.Status) bool { return s.Services[0].Reachable != nil && len(s.Warnings) == 0 })

			t.Log("a handover, and a drain of the holder")
			remote, local := n.OpenWatch(n.Client, n.Endpoint()), n.OpenWatchOn(cp3, cp1.Host)
			drained := n.OpenWatchOn(cp2, cp3.Host)
			withoutRefusals(t, n, func() {
				cp3.MustCLI("handover", "cp2")
				n.AwaitRouted(cp2)
				awaitEnd(t, remote)
				n.AwaitReady()
				cp3.MustCLI("drain", "cp2", "--timeout", "500ms")
				n.AwaitRouted(cp1)
			})
			awaitEnd(t, drained)
			cp3.MustCLI("undrain", "cp2")
			n.AwaitReady()
			requireAlive(t, n, local)

			t.Log("the holder dies")
			idle, onStandby := openKnownWatch(n, n.Clients[1], cp2, cp3), n.OpenWatchOn(cp1, cp3.Host)
			n.PowerOff(cp1)
			next := n.AwaitRoutedAway(cp1)
			awaitEnd(t, idle)
			awaitEnd(t, onStandby)
			awaitServed(n)

			t.Log("it returns, and resets nobody")
			watch := n.OpenWatchOn(cp3, n.Client)
			cp1.PowerOn()
			n.AwaitReady()
			requireAlive(t, n, watch)
			n.AwaitRouted(next)

			t.Log("the holder is stopped")
			withoutRefusals(t, n, func() {
				next.Stop()
				n.AwaitRoutedAway(next)
			})
			awaitPaths(t, n.Routers[0], racks.VIP, []string{"[cp1 "}, "["+next.Name+" ")
			if next.Holds() {
				t.Error("the VIP is left on the stopped node")
			}
			for _, node := range n.Nodes {
				if strings.Contains(node.Log(), options.Password) {
					t.Errorf("%s has logged the password", node.Name)
				}
			}
		})
	}
}

// A standby's own router is nearer to that standby than to the holder.
func TestEveryRacksRouterChoosesTheHolder(t *testing.T) {
	slow(t)
	t.Parallel()
	for _, ibgp := range []bool{false, true} {
		t.Run(fmt.Sprint("iBGP=", ibgp), func(t *testing.T) {
			t.Parallel()
			n := racks.Start(t, racks.Options{Leaves: true, IBGP: ibgp, BFD: true})
			n.AwaitRouted(n.Nodes[0])
			for _, next := range []*rig.Node{n.Nodes[2], n.Nodes[1]} {
				withoutRefusals(t, n, func() {
					next.MustCLI("handover", next.Name)
					n.AwaitRouted(next)
					n.AwaitReady()
				})
			}
			n.PowerOff(n.Nodes[1])
			// With iBGP, the spine has no backup route until then, and takes the first that it gets.
			n.AwaitRoutedAway(n.Nodes[1])
			awaitServed(n)
		})
	}
}

func TestTheRouteFollowsTheEvidence(t *testing.T) {
	t.Parallel()
	n := racks.New(t, racks.Options{Routers: onlyBIRD, NoAPIServers: true})
	cp1, cp2, cp3, router := n.Nodes[0], n.Nodes[1], n.Nodes[2], n.Routers[0]
	n.StartRouters()

	t.Log("the first node announces before any apiserver exists")
	cp1.Launch()
	n.AwaitRouted(cp1)
	for _, node := range n.Nodes {
		node.API.Start()
	}
	awaitServed(n)
	cp2.Launch()
	cp3.Launch()
	n.AwaitReady()

	t.Log("a standby that reaches no backend withdraws its route")
	cp3.API.Kill()
	heal := n.Racks[2].Block(cp3.Host, nil, lab.TCP, rig.Port)
	awaitPaths(t, router, racks.VIP, []string{"[cp1 ", "[cp2 "}, "[cp3 ")
	lab.Eventually(t, "the VIP leaves cp3", func() bool { return !cp3.Holds() })
	heal()
	cp3.API.Start()
	n.AwaitReady()

	t.Log("a holder whose firewall shuts the port is replaced")
	cp1.FilterInput(lab.Filter{Open: []uint16{7640}})
	n.AwaitRouted(cp2)
	awaitServed(n)

	t.Log("when no node can serve, the routes stay")
	for _, node := range n.Nodes {
		node.API.Kill()
	}
	cp3.AwaitHealth(status.Down)
	awaitPaths(t, router, racks.VIP, []string{"[cp2 ", "[cp3 "})
}

// One of two nodes cannot know that it is not the one that is cut off, so only BFD removes the other's route.
func TestBFDRemovesADeadNodesRoute(t *testing.T) {
	t.Parallel()
	n := racks.Start(t, racks.Options{Nodes: 2, Routers: birdAndFRR, BFD: true, BGP: "holdTime: 90s"})
	n.PowerOff(n.Nodes[0])
	n.AwaitRouted(n.Nodes[1])
	awaitPaths(t, n.Routers[0], racks.VIP, []string{"[cp2 "}, "[cp1 ")
	awaitPaths(t, n.Routers[1], racks.VIP, []string{"1 available"})
}

func TestBGPAndBFDWorkWithARouterThatIsHopsAway(t *testing.T) {
	slow(t)
	t.Parallel()
	n := racks.Start(t, racks.Options{Nodes: 2, Leaves: true, Multihop: true, BFD: true, BGP: "holdTime: 90s"})
	spine := n.Routers[0]
	awaitPaths(t, spine, racks.VIP, []string{"[cp1 ", "[cp2 "})
	awaitServed(n)
	n.PowerOff(n.Nodes[0])
	awaitPaths(t, spine, racks.VIP, []string{"[cp2 "}, "[cp1 ")
	n.AwaitRouted(n.Nodes[1])
	awaitServed(n)
}

func TestANodeThatWasCutOffTakesNoClient(t *testing.T) {
	slow(t)
	t.Parallel()
	// The sessions outlast the cut, so whatever the node announces meanwhile is delivered afterwards.
	n := racks.Start(t, racks.Options{Routers: onlyBIRD, BGP: "holdTime: 90s"})
	cp1, cp2 := n.Nodes[0], n.Nodes[1]
	watch := n.OpenWatchOn(cp1, n.Client)
	cp2.Detach()
	cp2.AwaitStatus("it takes the others for dead", func(s status.Status) bool { return s.Role == status.RoleHolder })
	cp2.Attach()
	n.AwaitReady()
	n.AwaitRouted(cp1)
	requireAlive(t, n, watch)

	t.Log("a dead holder's route is outbid long before it expires")
	n.PowerOff(cp1)
	n.AwaitRoutedAway(cp1)
	awaitEnd(t, watch)
	awaitPaths(t, n.Routers[0], racks.VIP, []string{"[cp1 "})
}

func TestAStallMovesNothingAndAFrozenHolderIsReplaced(t *testing.T) {
	slow(t)
	t.Parallel()
	n := racks.Start(t, racks.Options{Routers: onlyBIRD})
	cp1, cp2 := n.Nodes[0], n.Nodes[1]
	watch := n.OpenWatch(n.Client, n.Endpoint())
	heal := n.Racks[0].Block(cp1.Host, nil, lab.UDP, 7640)
	cp2.AwaitStatus("the heartbeats have stopped", func(s status.Status) bool { return s.HolderSilent })
	heal()
	n.AwaitReady()
	n.AwaitRouted(cp1)
	requireAlive(t, n, watch)

	cp1.Daemon.Freeze()
	n.AwaitRouted(cp2)
	awaitServed(n)
	watch = n.OpenWatch(n.Client, n.Endpoint())
	cp1.Daemon.Thaw()
	n.AwaitReady()
	n.AwaitRouted(cp2)
	requireAlive(t, n, watch)
}

func TestARestartAndAReloadKeepTheSessions(t *testing.T) {
	t.Parallel()
	n := racks.Start(t, racks.Options{Routers: birdAndFRR, BFD: true, Password: "the-password", BGP: `communities: "1:1"`, Extra: "failoverTime: 1s"})
	cp1, cp2 := n.Nodes[0], n.Nodes[1]
	watches := []*rig.Watch{n.OpenWatch(n.Client, n.Endpoint()), n.OpenWatch(cp2.Host, n.Endpoint())}
	for _, node := range []*rig.Node{cp1, cp2, cp1} {
		node.MustCLI("restart")
	}
	cp1.WriteConfig(strings.NewReplacer(`"1:1"`, `"2:2"`, "failoverTime: 1s", "failoverTime: 5s").Replace(n.Config))
	cp1.MustCLI("reload")
	awaitPaths(t, n.Routers[0], racks.VIP, []string{"(2,2)"})
	lab.Eventually(t, "BIRD waits longer for cp1", func() bool { return strings.Contains(n.Routers[0].Birdc("show bfd sessions"), "4.500") })

	lab.Check(t, os.Remove(cp1.Path(racks.PasswordFile)))
	cp1.RequireRefusal(2, "passwordFile", "reload")
	cp1.RequireRefusal(1, "passwordFile", "restart")
	n.AwaitReady()
	for _, node := range n.Nodes {
		if s := node.Status(); drops(s) > 0 || s.Holder != "cp1" || len(node.Events(node.Name, "is established")) > 2 {
			t.Errorf("%s has lost a session or the holder: %+v", node.Name, s.Routing)
		}
	}
	for _, watch := range watches {
		requireAlive(t, n, watch)
	}
}

func TestNoNodeAnswersARPForTheVIP(t *testing.T) {
	t.Parallel()
	n := racks.Start(t, racks.Options{Routers: onlyBIRD, Nodes: 1})
	// To this neighbor, the VIP and the node are both on the link.
	neighbor := n.Racks[0].Host("neighbor", "198.51.100.60/27", "203.0.113.1/24")
	ask := func(address netip.Addr) bool {
		conn, err := neighbor.Dial("udp", netip.AddrPortFrom(address, 9).String())
		lab.Check(t, err)
		defer conn.Close()
		_, _ = conn.Write([]byte("?"))
		return neighbor.Neighbor(address) != nil
	}
	lab.Eventually(t, "the node answers for its own address", func() bool { return ask(n.Nodes[0].IP) })
	lab.Consistently(t, 300*time.Millisecond, "nothing answers for the VIP", func() bool { return !ask(racks.VIP) })
}

func TestADaemonWithoutFreeDescriptorsKeepsItsSessions(t *testing.T) {
	t.Parallel()
	n := racks.Start(t, racks.Options{Routers: onlyBIRD, Nodes: 1})
	node := n.Nodes[0]
	var limit unix.Rlimit
	lab.Check(t, unix.Prlimit(node.Daemon.PID(), unix.RLIMIT_NOFILE, nil, &limit))
	lab.Check(t, unix.Prlimit(node.Daemon.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max}, nil))
	lab.Consistently(t, 2500*time.Millisecond, "the router has the route", func() bool { return n.RoutedTo() == node })
	lab.Check(t, unix.Prlimit(node.Daemon.PID(), unix.RLIMIT_NOFILE, &limit, nil))
	if s := node.Status(); drops(s) > 0 {
		t.Errorf("a session has ended: %+v", s.Routing)
	}
}

func TestNodesWithoutPeersMeetThroughTheVIPAndAreWarned(t *testing.T) {
	slow(t)
	t.Parallel()
	n := racks.New(t, racks.Options{Routers: onlyBIRD})
	for _, node := range n.Nodes {
		node.WriteConfig(regexp.MustCompile(`peers: .*\n`).ReplaceAllString(n.Config, ""))
	}
	cp1 := n.Nodes[0]
	n.StartRouters()
	lab.RequirePhrases(t, cp1.CLI("validate").Stderr, "lists no peers")
	lab.RequirePhrases(t, cp1.CLI("doctor").Stdout, "no-peers")
	n.StartNodes()
	cp1.AwaitStatus("it knows the others", func(s status.Status) bool { return rig.CountAlive(s) == 3 && rig.Warning(s, "no-peers") != "" })
}
