package unrelayed

import (
	"cmp"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

const localService = "services: [{name: api, port: 6443, forwarding: local}]"

// startLocal allows no BPF.
func startLocal(t *testing.T, options rig.Options) *rig.Cluster {
	options.Extra = cmp.Or(options.Extra, localService)
	c := rig.New(t, options)
	c.StartWith(c.Nodes[0], lab.Only(unix.CAP_NET_ADMIN, unix.CAP_NET_RAW))
	c.ForbidTwoHolders()
	return c
}

func TestLocalClientsReachOnlyTheHoldersServer(t *testing.T) {
	t.Parallel()
	c := startLocal(t, rig.Options{VIPs: bothVIPs})
	c.AwaitHealthy()
	holder, standby := c.Nodes[0], c.Nodes[1]
	if got := c.Spread(c.Client, c.Endpoint(), 6); got[holder.Name] != 6 {
		t.Errorf("got %v", got)
	}
	requireOwnAddress(t, c)
	if s, kernel := holder.Status(), holder.KernelFootprint(); s.Steering != "none" || kernel.Rules+kernel.Programs > 0 || len(s.Warnings) > 0 {
		t.Errorf("steering is %s, with %+v and %+v", s.Steering, kernel, s.Warnings)
	}
	if got := standby.Verdict().Reachable("api"); got != "true" {
		t.Errorf("reachable is %q", got)
	}
	if log := holder.API.ErrorLog(); log != "" {
		t.Errorf("the server saw the checks: %s", log)
	}
	if result := holder.CLI("doctor"); result.Code != 0 {
		t.Errorf("%+v", result)
	}

	watch := c.OpenWatch(c.Client, c.Endpoint())
	standby.AwaitStatus("it is counted", func(s status.Status) bool { return s.Services[0].Backends[0].Connections == 1 && s.ClientsToWake == 1 })
	if listed := rig.JSON[[]status.Connection](standby, "connections"); len(listed) != 1 || listed[0].Source.Addr() != c.Client.IP || listed[0].Backend.String() != holder.APIAddress() {
		t.Errorf("listed %+v", listed)
	}
	holder.MustCLI("restart")
	requireAlive(t, map[*rig.Node]*rig.Watch{holder: watch}, holder)
	holder.PowerOff()
	awaitEnd(t, watch)
	c.AwaitServing()
}

func TestLocalVIPGoesToANodeWhoseServerIsReady(t *testing.T) {
	t.Parallel()
	c := startLocal(t, rig.Options{})
	c.AwaitHealthy()
	first, second, third := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	second.API.SetReadiness(lab.EtcdFailed)
	first.AwaitStatus("the second cannot serve", func(s status.Status) bool { return len(rig.Member(s, second.Name).NoBackend) > 0 })
	watch := c.OpenWatch(c.Client, c.Endpoint())
	first.API.SetReadiness(lab.ShuttingDown)
	if holder := c.AwaitHolder(first); holder != third {
		t.Fatalf("%s took the VIP", holder.Name)
	}
	awaitEnd(t, watch)

	t.Log("with no server ready the VIP stays, and status says so")
	still := c.ForbidMoves()
	third.API.Kill()
	lab.RequirePhrases(t, strings.Join(second.AwaitHealth(status.Down).Outages(), "\n"), "no serving backend on the holder")
	lab.Consistently(t, 4*time.Second, "a dead server is not taken for a firewall", func() bool {
		return len(rig.Member(third.Status(), third.Name).Unreachable) == 0
	})
	still.Stop()

	t.Log("even a drained node is better than none")
	first.MustCLI("drain", second.Name, "--timeout", "0")
	second.API.SetReadiness(lab.Ready)
	c.AwaitHolder(first, third)
	c.AwaitServing()
	first.API.SetReadiness(lab.Ready)
	c.AwaitHolder(second, third)
}

func TestLocalOutageOfEveryServerMovesNothing(t *testing.T) {
	t.Parallel()
	c := startLocal(t, rig.Options{})
	c.AwaitHealthy()
	c.ForbidMoves()
	for _, node := range c.Nodes {
		node.API.SetReadiness(lab.EtcdFailed)
	}
	for _, node := range c.Nodes {
		node.AwaitReadyz(http.StatusServiceUnavailable)
	}
	lab.Consistently(t, 2*time.Second, "the first node holds the VIP", c.Nodes[0].Holds)
}

func TestLocalServerThatClientsCannotReachIsLeft(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 2, Extra: "services: [{port: 7000, forwarding: local}]"})
	narrow, wide := c.Nodes[0], c.Nodes[1]
	rig.ServeStreams(t, narrow.Host, at(narrow.IP, streamPort))
	rig.ServeStreams(t, wide.Host, ":7000")
	lab.RequirePhrases(t, narrow.CLI("doctor").Stdout, "server-not-on-vip")
	c.StartWith(narrow)
	c.AwaitHolder(narrow)
	lab.Eventually(t, "clients are served", func() bool { return rig.TryStream(c.Client, at(rig.VIP, streamPort)) == nil })
	lab.RequirePhrases(t, wide.AwaitWarning("cannot-serve"), "must listen on at the VIP")
}

func TestLocalBesideTheRelay(t *testing.T) {
	t.Parallel()
	const relayed = "services: [{name: api, port: 6443, forwarding: local}, {name: all, port: 443, backendPort: 6443}]"
	c := startLocal(t, rig.Options{})
	for _, node := range c.Nodes {
		node.WriteConfig(strings.Replace(c.Config, localService, relayed, 1))
		if result := node.CLI("reload"); result.Code == 0 || !strings.Contains(result.Stderr, "cpvip restart") {
			t.Errorf("there is no steering yet, and reload said %+v", result)
		}
		node.MustCLI("restart")
	}
	c.AwaitHealthy()
	lab.Eventually(t, "one port is balanced", func() bool { return len(c.Spread(c.Client, at(rig.VIP, 443), 9)) == 3 })
	if got := c.Spread(c.Client, c.Endpoint(), 6); len(got) != 1 {
		t.Errorf("the other is too: %v", got)
	}
}
