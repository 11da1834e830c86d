package unrelayed

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/direct"
	"github.com/cpvip/cpvip/internal/packet"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

var mixedLoad = rig.Load{Idle: 6, Chatty: 3, Bulk: 2, Stopped: 3, BulkPause: 20 * time.Millisecond}

func openStreams(t *testing.T, c *rig.Cluster, load rig.Load) (finish func()) {
	var all []*rig.Streams
	for _, vip := range c.VIPs {
		all = append(all, rig.OpenStreams(t, c.Client, at(vip, streamPort), load))
	}
	return func() {
		for _, streams := range all {
			streams.Finish()
		}
	}
}

func TestStreamsLiveThroughTenMoves(t *testing.T) {
	rig.UnderEachSteering(t, func(t *testing.T, steering string) {
		c := startDirect(t, rig.Options{VIPs: bothVIPs, Extra: withStreams + "\nsteering: " + steering})
		requireOwnAddress(t, c)
		finish, watches := openStreams(t, c, mixedLoad), watchEach(c, c.Client)
		for move := 1; move <= 10; move++ {
			next := c.Nodes[move%len(c.Nodes)]
			next.MustCLI("handover", next.Name)
			requireAlive(t, watches, c.Nodes...)
		}
		finish()
		requireOwnAddress(t, c)
		c.AwaitHealthy()
	})
}

func TestStreamsLiveThroughRestartsAndKills(t *testing.T) {
	t.Parallel()
	c := startDirect(t, rig.Options{VIPs: bothVIPs, Extra: withStreams})
	finish, watches := openStreams(t, c, mixedLoad), watchEach(c, c.Client)
	footprint := c.Nodes[1].KernelFootprint()
	for _, node := range c.Nodes {
		node.MustCLI("restart")
		requireAlive(t, watches, c.Nodes...)
	}
	requireOwnAddress(t, c)
	for _, node := range c.Nodes {
		node.Kill()
		node.Start(unit)
		c.AwaitSettled()
		c.AwaitDirect()
		requireAlive(t, watches, c.Nodes...)
	}
	c.AwaitHolder().AwaitStatus("the new daemons have found their flows", func(s status.Status) bool {
		return s.Services[0].Connections == 3 && s.Services[1].Connections == 2*16
	})
	if now := c.Nodes[1].KernelFootprint(); now != footprint {
		t.Errorf("the kernel has %+v, and had %+v", now, footprint)
	}
	finish()
}

func TestStreamsOutliveDaemonsThatStayDead(t *testing.T) {
	t.Parallel()
	c := startDirect(t, rig.Options{VIPs: bothVIPs, Extra: withStreams})
	finish, watches := openStreams(t, c, mixedLoad), watchEach(c, c.Client)
	first := c.AwaitHolder()
	first.Kill()
	second := c.AwaitHolder(first)
	last := c.Others(first, second)[0]
	t.Log("a daemon that has never heard of the first takes over")
	last.Kill()
	last.Start(unit)
	c.AwaitDirect(second, last)
	second.Kill()
	c.AwaitHolder(first, second)
	lab.Consistently(t, direct.Lifetime+time.Second, "the watches live while the leftovers turn inert", func() bool {
		requireAlive(t, watches, c.Nodes...)
		return true
	})
	finish()
	if got := c.Spread(c.Client, c.Endpoint(), 12); got[first.Name] == 0 {
		t.Errorf("the servers without a daemon should be relayed to: %v", got)
	}
	lab.RequirePhrases(t, rig.Backend(last.Status(), second.APIAddress()).ForwardingReason, "does not answer")

	t.Log("the holder drains a node that cannot reset its own clients")
	last.MustCLI("drain", second.IP.String(), "--timeout", "0")
	awaitEnd(t, watches[second])
	requireAlive(t, watches, first, last)
}

func TestDeathLosesOnlyTheDeadNodesOwnClients(t *testing.T) {
	t.Parallel()
	for _, vip := range bothVIPs {
		t.Run(vip.String(), func(t *testing.T) {
			t.Parallel()
			c := startDirect(t, rig.Options{VIPs: []netip.Addr{vip}, IPv6Only: vip.Is6()})
			watches, hidden := watchEach(c, c.Client), watchEach(c, c.Client.Behind("laptop", lab.Masquerade))
			relayed := c.OpenWatch(c.Nodes[2].Host, c.Endpoint())
			holder := c.AwaitHolder()
			for _, node := range c.Others(holder) {
				node.AwaitStatus("it knows the relayed client, and the holder's own two", func(s status.Status) bool { return s.ClientsToWake == 3 })
			}
			time.Sleep(500 * time.Millisecond) // an older list, with one of the spare watches, can be as long
			holder.PowerOff()
			for _, watch := range []*rig.Watch{watches[holder], hidden[holder], relayed} {
				awaitEnd(t, watch)
			}
			next := c.AwaitHolder(holder)
			requireAlive(t, hidden, c.Others(holder)...)

			t.Log("a standby dies, with a client that has been idle under this holder")
			standby := c.Others(holder, next)[0]
			standby.PowerOff()
			awaitEnd(t, watches[standby])
			awaitEnd(t, hidden[standby])
			requireAlive(t, watches, next)
			requireOwnAddress(t, c)
		})
	}
}

func TestHolderThatReturnsResetsNoFlowOfTheOthers(t *testing.T) {
	t.Parallel()
	c := startDirect(t, rig.Options{Extra: withStreams})
	old := c.AwaitHolder()
	old.Detach()
	next := c.AwaitHolder(old)
	next.AwaitBackend(at(old.IP, streamPort), status.BackendDown)
	streams := rig.OpenStreams(t, c.Client, at(rig.VIP, streamPort), rig.Load{Chatty: 6})
	// The client believes in the old holder, whatever is announced.
	stale := &netlink.Neigh{LinkIndex: c.Client.Link().Attrs().Index, IP: rig.VIP.AsSlice(), HardwareAddr: old.MAC, State: netlink.NUD_PERMANENT}
	lab.Check(t, c.Client.Netlink().NeighSet(stale))
	old.Attach()
	c.AwaitSettled()
	lab.Check(t, c.Client.Netlink().NeighDel(stale))
	streams.Finish()
}

func TestStandbyThatWasDeafResetsNoFlow(t *testing.T) {
	for _, nodes := range []int{2, 3} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			t.Parallel()
			c := startDirect(t, rig.Options{Nodes: nodes, Extra: `services:
  - {port: 6443, forwarding: direct}
  - {port: 7000, forwarding: direct, backends: [192.0.2.11]}`})
			holder, deaf := c.Nodes[0], c.Nodes[1]
			// With two nodes, only a client of its own can show a node that it is the one that is cut off.
			c.OpenWatchOn(deaf, c.Client)
			streams := rig.OpenStreams(t, c.Client, at(rig.VIP, streamPort), rig.Load{Chatty: 4, Idle: 4})
			deaf.AwaitStatus("it knows the holder's clients", func(s status.Status) bool { return s.ClientsToWake >= 8 })
			heal := c.LAN.Drop(nil, deaf.Host)
			deaf.Daemon.AwaitOutput(holder.Name + " is missing: its host has stopped answering")
			heal()
			c.AwaitSettled()
			streams.Finish()
		})
	}
}

func TestDrainOfTheHolderEndsOnlyItsOwnServersClients(t *testing.T) {
	t.Parallel()
	c := startDirect(t, rig.Options{})
	watches, holder := watchEach(c, c.Client), c.AwaitHolder()
	drain := holder.Background([]string{"drain", "--timeout", "10m"})
	next := c.AwaitHolder(holder)
	requireAlive(t, watches, c.Nodes...)
	if got := c.Spread(c.Client, c.Endpoint(), 12); got[holder.Name] > 0 || !drain.Running() {
		t.Errorf("while the drain waits: %v, %s", got, drain.Output())
	}
	watches[holder].Close()
	if result := drain.Wait(); result.Code != 0 || strings.Contains(result.Stdout, "reset") {
		t.Errorf("the drain ended with %+v", result)
	}
	other := c.Others(holder, next)[0]
	lab.RequirePhrases(t, next.MustCLI("drain", other.Name, "--timeout", "0"), "1 of its connections were reset")
	awaitEnd(t, watches[other])
	requireAlive(t, watches, next)
}

func TestReloadChangesTheForwardingAndLosesNothing(t *testing.T) {
	t.Parallel()
	c := newDirect(t, rig.Options{Extra: strings.ReplaceAll(withStreams, "direct", "relay")})
	c.Start(unit)
	c.AwaitHealthy()
	reload := func(config string) {
		for _, node := range c.Nodes {
			node.WriteConfig(config)
			node.MustCLI("reload")
		}
	}
	relayed := openStreams(t, c, mixedLoad)
	reload(strings.ReplaceAll(c.Config, "relay", "direct"))
	c.AwaitDirect()
	requireOwnAddress(t, c)
	forwarded := openStreams(t, c, mixedLoad)
	relayed()
	reload(c.Config)
	if seen := seenFrom(t, c, c.Client, rig.VIP, 6); seen[c.Client.IP] > 0 {
		t.Errorf("new clients are not relayed: %v", seen)
	}
	c.AwaitHolder().MustCLI("restart")
	c.AwaitHolder().MustCLI("handover")
	forwarded()
}

func TestReloadKeepsAFlowThatNoReportHasYet(t *testing.T) {
	t.Parallel()
	c := startDirect(t, inTurn)
	holder, standby := c.Nodes[0], c.Nodes[1]
	holder.WriteConfig(strings.ReplaceAll(c.Config, "direct", "relay"))
	watches := map[*rig.Node]*rig.Watch{standby: c.OpenWatchOn(standby, c.Client)}
	holder.MustCLI("reload")
	lab.Consistently(t, time.Second, "the watch lives", func() bool {
		requireAlive(t, watches, standby)
		return true
	})
}

func TestFlushesBreakNoFlowUnnoticed(t *testing.T) {
	t.Parallel()
	c := startDirect(t, rig.Options{Extra: withStreams})
	finish, watches := openStreams(t, c, mixedLoad), watchEach(c, c.Client)
	for _, node := range c.Nodes {
		node.FlushRuleset()
	}
	requireOwnAddress(t, c)
	finish()

	t.Log("a server that speaks first after a flush of connection tracking loses its client, who must be told")
	node := c.Nodes[1]
	lab.Check(t, node.Do(func() error { return netlink.ConntrackTableFlush(netlink.ConntrackTable) }))
	node.API.Emit("event")
	awaitEnd(t, watches[node])
	requireAlive(t, watches, c.Others(node)...)
}

func TestFloodOfSYNsBreaksNoFlow(t *testing.T) {
	t.Parallel()
	c := startDirect(t, rig.Options{Extra: withStreams})
	finish := openStreams(t, c, rig.Load{Idle: 6, Chatty: 3})
	var fd int
	lab.Check(t, c.Client.Do(func() (err error) {
		fd, err = unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_RAW)
		return err
	}))
	defer func() { _ = unix.Close(fd) }()
	// More than the holder remembers, and than a node has room for. Nobody answers at that address.
	for port := range uint16(50_000) {
		source := netip.AddrPortFrom(netip.MustParseAddr("192.0.2.200"), 1024+port)
		lab.Check(t, packet.Segment{Source: source, Destination: netip.AddrPortFrom(rig.VIP, streamPort), Sequence: 1, Flags: packet.SYN}.Send(fd))
	}
	if open := c.AwaitHolder().Status().Services[1]; open.Connections != 9 {
		t.Errorf("the flood is counted as connections: %+v", open)
	}
	finish()
	lab.Eventually(t, "new clients are served", func() bool { return rig.TryStream(c.Client, at(rig.VIP, streamPort)) == nil })
}

func TestNothingStaysInTheKernel(t *testing.T) {
	t.Parallel()
	c := newDirect(t, rig.Options{})
	clean := c.Nodes[0].KernelFootprint()
	c.StartWith(c.Nodes[0], unit)
	c.AwaitDirect()
	watches := watchEach(c, c.Client)
	stopped, withNAT, killed := c.Nodes[0], c.Nodes[1], c.Nodes[2]

	stopped.Stop()
	if left := stopped.KernelFootprint(); left != clean {
		t.Errorf("a clean stop left %+v", left)
	}
	awaitEnd(t, watches[stopped])

	t.Log("beside another program's NAT rules, as on any Kubernetes node, flows outlive a stop")
	withNAT.Behind("pod", lab.Masquerade)
	withNAT.Stop()
	c.AwaitHolder(withNAT)
	if left := withNAT.KernelFootprint(); left.Programs > 0 {
		t.Errorf("a clean stop left %+v", left)
	}
	requireAlive(t, watches, withNAT, killed)
	withNAT.Start(unit)
	c.AwaitDirect(withNAT, killed)
	withNAT.MustCLI("handover", withNAT.Name)

	killed.Kill()
	if killed.KernelFootprint() == clean {
		t.Fatal("a killed daemon left nothing, so its flows cannot go on")
	}
	lab.RequirePhrases(t, killed.CLIWith([]string{"cleanup"}, unit).Stdout, "direct forwarding")
	if left := killed.KernelFootprint(); left != clean {
		t.Errorf("cleanup left %+v", left)
	}
	awaitEnd(t, watches[killed])
	requireAlive(t, watches, withNAT)
}

func TestLeftoversTurnInert(t *testing.T) {
	t.Parallel()
	c := startDirect(t, rig.Options{Nodes: 2})
	for _, node := range c.Nodes {
		node.Kill()
	}
	// Another program takes the address, as after a return to keepalived.
	first := c.Nodes[0]
	lab.Eventually(t, "the lease ends", func() bool { return !first.Holds() })
	first.AddAddress(rig.VIP.String())
	lab.Eventually(t, "all clients reach the host's own server", func() bool {
		return !slices.ContainsFunc(make([]int, 6), func(int) bool {
			name, _ := c.Get(c.Client, c.Endpoint())
			return name != first.Name
		})
	})
}
