//go:build programs

// Package routed tests `announce: bgp` and `announce: route` against real BIRD and FRR.
package routed

import (
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/racks"
	"github.com/cpvip/cpvip/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

var slowToo = flag.Bool("slow", false, "also run the slow tests of rarer cases")

func slow(t *testing.T) {
	t.Helper()
	if !*slowToo {
		t.Skip(`"make test-routed" runs it`)
	}
}

var (
	birdAndFRR = []racks.Program{racks.BIRD, racks.FRR}
	onlyBIRD   = []racks.Program{racks.BIRD}
	dualStack  = []netip.Addr{racks.VIP, racks.VIP6}
)

// startWithOwnBIRD gives each node a BIRD, and `announce: route`.
func startWithOwnBIRD(t lab.TB, options racks.Options) *racks.Network {
	options.Announce = "announce: route"
	n := racks.New(t, options)
	startOwnBIRDs(t, n)
	return n
}

func startOwnBIRDs(t lab.TB, n *racks.Network) {
	n.StartRouters()
	for _, node := range n.Nodes {
		own := n.OnNode(node.Host, racks.BIRD)
		own.Learn = 254
		own.Start()
	}
	n.StartNodes()
	for _, node := range n.Nodes {
		lab.Eventually(t, node.Name+" has its sessions", func() bool {
			return strings.Count(n.OnNode(node.Host, racks.BIRD).Birdc("show bfd sessions"), " Up ") == len(n.Routers)
		})
	}
}

// awaitServed waits until the client behind each router is served at each VIP.
func awaitServed(n *racks.Network) {
	for _, client := range n.Clients {
		for _, vip := range n.VIPs {
			n.AwaitServingAt(client, netip.AddrPortFrom(vip, rig.Port).String())
		}
	}
}

// withoutRefusals fails the test if a connect fails while change runs. One that is under way when
// the route changes may be reset, like any open connection, but may not be refused or go unanswered.
func withoutRefusals(t *testing.T, n *racks.Network, change func()) {
	t.Helper()
	var probes []*rig.Probe
	for _, client := range n.Clients {
		probes = append(probes, rig.StartProbe(t, 10*time.Millisecond, func() error {
			conn, err := client.Dial("tcp", n.Endpoint())
			if err == nil {
				return conn.Close()
			} else if errors.Is(err, syscall.ECONNRESET) {
				return nil
			}
			return err
		}))
	}
	change()
	for _, probe := range probes {
		probe.AwaitAnswer()
		if report := probe.Stop(); report.Failures > 0 {
			t.Errorf("%d connects failed, the first with: %v", report.Failures, report.FirstError)
		}
	}
}

// openKnownWatch opens the only connection from outside, and waits until some standbys would wake it.
func openKnownWatch(n *racks.Network, from *lab.Host, standbys ...*rig.Node) *rig.Watch {
	await := func(clients int) {
		for _, standby := range standbys {
			standby.AwaitStatus(fmt.Sprint("it knows of ", clients, " clients"), func(s status.Status) bool { return s.ClientsToWake == clients })
		}
	}
	await(0)
	defer await(1)
	return n.OpenWatch(from, n.Endpoint())
}

// awaitEnd gives up before the first TCP keepalive, which would draw a reset without cpvip's help.
func awaitEnd(t *testing.T, watch *rig.Watch) {
	t.Helper()
	lab.Within(t, 12*time.Second, "the idle client is reset", func() bool { return !watch.Open() })
}

// requireAlive shows that a watch still passes data both ways.
func requireAlive(t *testing.T, n *racks.Network, watch *rig.Watch) {
	t.Helper()
	// The second line follows the client's acknowledgement of the first, which would draw a reset from another node.
	for range 2 {
		for _, node := range n.Nodes {
			node.API.Emit("line")
		}
		select {
		case <-watch.Lines:
		case <-time.After(lab.Patience):
			t.Fatalf("the watch gets no line: %v", watch.Err())
		}
	}
}

func awaitPaths(t *testing.T, router *racks.Router, vip netip.Addr, has []string, lacks ...string) {
	t.Helper()
	var paths string
	defer func() {
		if t.Failed() {
			t.Logf("%s has:\n%s", router.Name, paths)
		}
	}()
	lab.Eventually(t, router.Name+" has the routes "+strings.Join(has, ", ")+" and none of "+strings.Join(lacks, ", "), func() bool {
		paths = router.Paths(vip)
		found := func(text string) bool { return strings.Contains(paths, text) }
		return !slices.ContainsFunc(has, func(text string) bool { return !found(text) }) && !slices.ContainsFunc(lacks, found)
	})
}

// awaitTable waits until BIRD has sent cp1 a number of routes.
func awaitTable(t lab.TB, router *racks.Router, routes int) {
	t.Helper()
	lab.Within(t, 4*lab.Patience, "BIRD has sent its table", func() bool {
		var imported, exported int
		_, counts, _ := strings.Cut(router.Birdc("show protocols all cp1"), "Routes:")
		_, _ = fmt.Sscanf(strings.TrimSpace(counts), "%d imported, %d exported", &imported, &exported)
		return exported >= routes
	})
}

func drops(s status.Status) (total uint64) {
	for _, session := range s.Routing.Sessions {
		total += session.Drops
	}
	return total
}
