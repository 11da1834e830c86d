package unrelayed

import (
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func directWith(keys string) string {
	return "services: [{name: api, port: 6443, forwarding: direct, " + keys + "}]"
}

func TestWeightsAndBackups(t *testing.T) {
	t.Parallel()
	c := startDirect(t, rig.Options{Extra: directWith(
		"balance: roundrobin, backends: [{address: 192.0.2.11, weight: 3}, 192.0.2.12, {address: 192.0.2.13, backup: true}]")})
	if got := c.Spread(c.Client, c.Endpoint(), 40); !maps.Equal(got, map[string]int{"cp1": 30, "cp2": 10}) {
		t.Errorf("got %v", got)
	}
	for _, node := range c.Nodes[:2] {
		node.API.SetReadiness(lab.ShuttingDown)
		c.Nodes[0].AwaitBackend(node.APIAddress(), status.BackendUnready)
	}
	lab.Eventually(t, "the backup gets all", func() bool { return c.Spread(c.Client, c.Endpoint(), 6)["cp3"] == 6 })
	requireOwnAddress(t, c)
}

func TestLeastConnFillsTheEmptiestBackendUnderANewHolder(t *testing.T) {
	t.Parallel()
	c := startDirect(t, rig.Options{})
	var watches []*rig.Watch
	for range 12 {
		watches = append(watches, c.OpenWatch(c.Client, c.Endpoint()))
	}
	awaitCounts := func(want ...int) {
		c.AwaitHolder().AwaitStatus(fmt.Sprint("the backends have ", want), func(s status.Status) bool {
			return slices.EqualFunc(s.Services[0].Backends, want, func(b status.Backend, want int) bool { return b.Connections == want })
		})
	}
	awaitCounts(4, 4, 4)
	c.Nodes[1].MustCLI("handover", "cp2")
	for _, watch := range watches {
		if watch.Backend == "cp3" {
			watch.Close()
		}
	}
	awaitCounts(4, 4, 0)
	for range 4 {
		if got := c.OpenWatch(c.Client, c.Endpoint()).Backend; got != "cp3" {
			t.Errorf("a client went to %s", got)
		}
	}
	awaitCounts(4, 4, 4)
	if count := c.Nodes[0].Metric(`cpvip_service_connections{service="kube-apiserver"}`); count != 0 {
		t.Errorf("a standby counts %d too, so a sum over the nodes is wrong", count)
	}
}

func TestLeastConnStaysEvenWhileClientsKeepComing(t *testing.T) {
	t.Parallel()
	c := startDirect(t, rig.Options{})
	// Long enough for several reports, each of which lacks the newest clients.
	got := map[string]int{}
	for round := 1; round <= 100; round++ {
		for range c.Nodes {
			got[c.OpenWatch(c.Client, c.Endpoint()).Backend]++
		}
		if !maps.Equal(got, map[string]int{"cp1": round, "cp2": round, "cp3": round}) {
			t.Fatalf("got %v", got)
		}
	}
}

func TestSourceChoosesAsTheRelayDoes(t *testing.T) {
	t.Parallel()
	const keys = "balance: source, backends: [{address: 192.0.2.11, weight: 2}, 192.0.2.12, 192.0.2.13]"
	c := startDirect(t, rig.Options{VIPs: bothVIPs, Extra: "services:\n  - {port: 6443, forwarding: direct, " + keys + "}\n  - {port: 443, backendPort: 6443, check: tcp, " + keys + "}"})
	c.AwaitHealthy()
	chosen := map[string]bool{}
	for i := range 8 {
		client := c.LAN.Host(fmt.Sprint("client", i), fmt.Sprint("192.0.2.", 60+i), fmt.Sprint("2001:db8::", 60+i))
		for _, vip := range c.VIPs {
			forwarded, relayed := c.Spread(client, at(vip, 6443), 2), c.Spread(client, at(vip, 443), 2)
			if !maps.Equal(forwarded, relayed) || len(forwarded) != 1 {
				t.Errorf("%s goes to %v, and through the relay to %v", client.Name, forwarded, relayed)
			}
			for name := range forwarded {
				chosen[name] = true
			}
		}
	}
	if len(chosen) != 3 {
		t.Errorf("only %v were chosen", chosen)
	}
}

func TestBackendThatReturnsStartsSlowly(t *testing.T) {
	t.Parallel()
	c := startDirect(t, rig.Options{Extra: directWith("balance: roundrobin")})
	holder, node := c.AwaitHolder(), c.Nodes[1]
	node.API.Kill()
	if got := c.Spread(c.Client, c.Endpoint(), 12); got[node.Name] > 0 {
		t.Errorf("got %v", got)
	}
	holder.AwaitBackend(node.APIAddress(), status.BackendDown)
	node.API.Start()
	holder.AwaitBackend(node.APIAddress(), status.BackendReady)
	if got := c.Spread(c.Client, c.Endpoint(), 60); got[node.Name] == 0 || got[node.Name] >= 18 {
		t.Errorf("got %v", got)
	}
	requireOwnAddress(t, c)
}

func TestClientsAreMovedOffFrozenAndBrokenServers(t *testing.T) {
	t.Parallel()
	c := startDirect(t, rig.Options{Nodes: 4})
	watches := watchEach(c, c.Client)
	broken, frozen, stopping, good := c.Nodes[0], c.Nodes[1], c.Nodes[2], c.Nodes[3]
	broken.API.SetReadiness(lab.EtcdFailed)
	frozen.API.Freeze()
	stopping.API.SetReadiness(lab.ShuttingDown)
	awaitEnd(t, watches[frozen])
	awaitEnd(t, watches[broken])
	requireAlive(t, watches, stopping, good)
}

func TestBackendThatDropsItsClientsIsFoundOut(t *testing.T) {
	t.Parallel()
	rig.RequireDirect(t)
	c := rig.New(t, rig.Options{Extra: "services: [{port: 7000, forwarding: direct}]"})
	dropping := c.Nodes[2]
	dropping.Serve(":7000", func(net.Conn) {})
	for _, node := range c.Others(dropping) {
		rig.ServeStreams(t, node.Host, ":7000")
	}
	c.Start(unit)
	c.AwaitDirect()
	lab.Eventually(t, "it is named", func() bool {
		_ = rig.TryStream(c.Client, at(rig.VIP, streamPort))
		return rig.Warning(c.AwaitHolder().Status(), "backend-drops-clients") != ""
	})
}

func TestConnectionsAreCountedListedAndLogged(t *testing.T) {
	t.Parallel()
	c := startDirect(t, rig.Options{Nodes: 2, Extra: withStreams + "\nlog: {connections: true}"})
	holder, standby := c.Nodes[0], c.Nodes[1]
	var conns []net.Conn
	for range 2 {
		conn, err := c.Client.Dial("tcp", at(rig.VIP, streamPort))
		lab.Check(t, err)
		defer conn.Close()
		// The first byte asks for an echo.
		_, err = conn.Write(append([]byte{'e'}, make([]byte, 5000)...))
		lab.Check(t, err)
		_, err = io.ReadFull(conn, make([]byte, 5000))
		lab.Check(t, err)
		conns = append(conns, conn)
	}
	standby.AwaitStatus("both backends have their counts", func(s status.Status) bool {
		return !slices.ContainsFunc(s.Services[1].Backends, func(b status.Backend) bool {
			return b.Connections != 1 || b.ConnectionsTotal != 1 || b.BytesSent != 5001 || b.BytesReceived != 5000
		})
	})
	lab.RequirePhrases(t, standby.MustCLI("status"), "forwarding direct")
	standby.MustCLI("restart")
	for _, conn := range conns {
		listed := rig.JSON[[]status.Connection](holder, "connections", "--client", conn.LocalAddr().String())
		if len(listed) != 1 || listed[0].Source != listed[0].Client || listed[0].Service != "streams" || listed[0].BytesSent != 5001 || listed[0].BytesReceived != 5000 {
			t.Fatalf("listed %+v", listed)
		}
		node := c.Nodes[slices.IndexFunc(c.Nodes, func(n *rig.Node) bool { return n.IP == listed[0].Backend.Addr() })]
		lab.Check(t, conn.Close())
		node.Daemon.AwaitOutput(fmt.Sprintf(`"client":%q`, conn.LocalAddr()))
		lab.RequirePhrases(t, node.Log(), `"bytesSent":5001,"bytesReceived":5000,"closedBy":"client","reason":"closed"`)
	}
	holder.AwaitStatus("none is open", func(s status.Status) bool { return s.Services[1].Connections == 0 })
	if count := strings.Count(holder.Log()+standby.Log(), `"msg":"connection"`); count != 2 {
		t.Errorf("%d lines for two clients", count)
	}
}

func TestDirectClientsShowThatAHolderIsOnTheLAN(t *testing.T) {
	t.Parallel()
	c := startDirect(t, rig.Options{Nodes: 2})
	first, second := c.Nodes[0], c.Nodes[1]
	// Both come to hold the VIP, and the clients are with the one that has had it for less long.
	heal := c.LAN.Partition(rig.Hosts(first), []*lab.Host{second.Host, c.Client})
	lab.Eventually(t, "both hold the VIP", func() bool { return first.Holds() && second.Holds() })
	second.AwaitBackend(first.APIAddress(), status.BackendDown)
	c.AwaitServing()
	probe := c.Probe()
	requireOwnAddress(t, c)
	lab.Consistently(t, time.Second, "both hold the VIP", func() bool { return first.Holds() && second.Holds() })
	heal()
	if holder := c.AwaitHolder(); holder != second {
		t.Errorf("%s kept the VIP, and had no clients", holder.Name)
	}
	probe.Stop()
}
