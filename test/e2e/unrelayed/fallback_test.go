package unrelayed

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// awaitRelayed waits until the holder says that it relays to a node, and returns why.
func awaitRelayed(c *rig.Cluster, node *rig.Node, phrase string) {
	c.AwaitHolder().AwaitStatus(node.Name+" is relayed to, since "+phrase, func(s status.Status) bool {
		b := rig.Backend(s, node.APIAddress())
		return b.Forwarding == config.ForwardRelay && strings.Contains(b.ForwardingReason, phrase) && b.State.Serving()
	})
}

// requireShares makes nine requests that must all be served, by all nodes, and some of them directly.
func requireShares(t *testing.T, c *rig.Cluster, direct int) {
	t.Helper()
	if got := c.Spread(c.Client, c.Endpoint(), 9); len(got) != 3 {
		t.Errorf("got %v", got)
	}
	if seen := seenFrom(t, c, c.Client, c.VIPs[0], 9); seen[c.Client.IP] != direct {
		t.Errorf("want %d direct: %v", direct, seen)
	}
}

var inTurn = rig.Options{Extra: directWith("balance: roundrobin")}

func TestNodeWithoutBPFIsRelayedToAndRelays(t *testing.T) {
	t.Parallel()
	c := newDirect(t, inTurn)
	old, noBPF := c.Nodes[2], lab.Only(unix.CAP_NET_ADMIN, unix.CAP_NET_RAW)
	lab.RequirePhrases(t, old.CLIWith([]string{"doctor"}, noBPF).Stdout, "direct-fallback", "CAP_BPF")
	c.Nodes[0].Start(unit)
	c.AwaitHolder()
	c.Nodes[1].Start(unit)
	old.Start(noBPF)
	c.AwaitDirect(c.Others(old)...)
	awaitRelayed(c, old, "CAP_BPF")
	lab.RequirePhrases(t, old.AwaitWarning("direct-fallback"), "relays all of its clients")
	requireShares(t, c, 6)

	t.Log("idle flows cannot go on under that holder, so they are ended")
	watches := watchEach(c, c.Client)
	old.MustCLI("handover", old.Name)
	for _, watch := range watches {
		awaitEnd(t, watch)
	}
	requireShares(t, c, 0)
}

func TestNetworksThatForbidItAreFoundBeforeAnyClientIs(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		fault  func(c *rig.Cluster) (heal func())
		reason string
		direct int
	}{
		"port security":   {func(c *rig.Cluster) func() { return c.LAN.DropSource(c.Nodes[1].Host, rig.VIP) }, "no answer", 6},
		"stateful filter": {func(c *rig.Cluster) func() { return c.LAN.PassOnlySYNs(c.Nodes[0].Host, rig.VIP) }, "its data did not come back", 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newDirect(t, inTurn)
			heal := test.fault(c)
			c.Nodes[0].Start(unit)
			c.AwaitHolder()
			probe := c.ProbeRequests(20 * time.Millisecond)
			for _, node := range c.Nodes[1:] {
				node.Start(unit)
			}
			awaitRelayed(c, c.Nodes[1], test.reason)
			if report := probe.Stop(); report.Failures > 0 {
				t.Errorf("%+v", report)
			}
			lab.RequirePhrases(t, c.Nodes[0].AwaitWarning("direct-fallback"), "are relayed")
			lab.RequirePhrases(t, c.Nodes[2].MustCLI("status"), "relayed: on the way from 192.0.2.100")
			if name == "port security" {
				requireShares(t, c, test.direct)
			}
			heal()
			lab.Eventually(t, "it is tested again", func() bool { return seenFrom(t, c, c.Client, rig.VIP, 3)[c.Client.IP] == 3 })
		})
	}
}

func TestFlowsOnAWayThatFailsAreEnded(t *testing.T) {
	t.Parallel()
	c := startDirect(t, inTurn)
	watches := watchEach(c, c.Client)
	cutOff, strict := c.Nodes[1], c.Nodes[2]
	c.LAN.DropSource(cutOff.Host, rig.VIP)
	// This fails the test of the way, and no client.
	c.LAN.DropSource(c.Nodes[0].Host, strict.IP)
	awaitEnd(t, watches[cutOff])
	awaitRelayed(c, cutOff, "no answer")
	awaitRelayed(c, strict, "no answer")
	lab.Consistently(t, 4*time.Second, "flows that work are kept", watches[strict].Open)
	requireAlive(t, watches, strict)
}

func TestClientThatANodeCannotAnswerIsRelayed(t *testing.T) {
	t.Parallel()
	c := startDirect(t, inTurn)
	node := c.Nodes[1]
	// Only the nodes may use its apiserver.
	node.FilterInput(lab.Filter{Open: []uint16{7640}, Trusted: []netip.Addr{c.Nodes[0].IP, c.Nodes[2].IP}, Refusal: lab.Reset})
	lab.Eventually(t, "status says so", func() bool {
		c.Spread(c.Client, c.Endpoint(), 3)
		return rig.Warning(c.Nodes[0].Status(), "direct-fallback") != ""
	})
	requireShares(t, c, 6)
	c.Nodes[0].Daemon.AwaitOutput("client 192.0.2.50 got no direct answer")
	if all, _ := json.Marshal(c.Nodes[0].Status()); bytes.Contains(all, []byte("192.0.2.50")) {
		t.Errorf("status names a client: %s", all)
	}
}

func TestWhatCannotBeDirectIsRelayed(t *testing.T) {
	t.Parallel()
	rig.RequireDirect(t)
	c := rig.New(t, rig.Options{Nodes: 2, VIPs: bothVIPs, Extra: `services:
  - {port: 443, forwarding: direct, check: tcp, backends: ["192.0.2.11:6443", "192.0.2.12:6443", "192.0.2.60:6443"]}
  - {port: 7000, forwarding: direct}`})
	outside := c.LAN.Host("outside", "192.0.2.60")
	outside.StartAPIServer(lab.APIServerOptions{CA: c.CA, Names: []string{rig.VIP.String()}})
	for _, node := range c.Nodes {
		rig.ServeStreams(t, node.Host, at(node.IP, streamPort))
	}
	holder := c.Nodes[0]
	holder.Start(unit)
	c.AwaitHolder()
	holder.AwaitStatus("a node alone has proven nothing", func(s status.Status) bool {
		return strings.Contains(rig.Backend(s, holder.APIAddress()).ForwardingReason, "no other node")
	})
	c.Nodes[1].Start(unit)
	c.AwaitDirect()
	lab.RequirePhrases(t, holder.AwaitBackend("192.0.2.60:6443", status.BackendReady).ForwardingReason, "not known to run on a member")
	lab.Eventually(t, "all three get clients, also on another port", func() bool { return len(c.Spread(c.Client, at(rig.VIP, 443), 9)) == 3 })

	t.Log("clients on the nodes, and in their pods")
	for _, from := range []*lab.Host{holder.Host, c.Nodes[1].Host, c.Nodes[1].Behind("pod", lab.Masquerade)} {
		c.Spread(from, at(rig.VIP, 443), 6)
	}
	if warnings := holder.Status().Warnings; len(warnings) > 0 {
		t.Errorf("none of that is a fault: %+v", warnings)
	}

	t.Log("servers that listen in one family only")
	lab.Eventually(t, "status says so", func() bool {
		lab.Check(t, rig.TryStream(c.Client, at(rig.VIP6, streamPort)))
		return strings.Contains(rig.Warning(holder.Status(), "direct-fallback"), "did not reach a server at")
	})
}
