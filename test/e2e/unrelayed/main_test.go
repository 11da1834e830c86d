// Package unrelayed tests local and direct forwarding with the built binary.
package unrelayed

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

var bothVIPs = []netip.Addr{rig.VIP, rig.VIP6}

var unit = rig.AsUnit()

const streamPort = 7000

// withStreams has the apiservers, and a second service for rig.OpenStreams.
const withStreams = `services:
  - {name: api, port: 6443, forwarding: direct}
  - {name: streams, port: 7000, forwarding: direct}`

func at(address netip.Addr, port uint16) string { return netip.AddrPortFrom(address, port).String() }

// newDirect builds a cluster in which every node serves streams, and starts no cpvip.
func newDirect(t *testing.T, options rig.Options) *rig.Cluster {
	t.Helper()
	rig.RequireDirect(t)
	options.Extra = cmp.Or(options.Extra, rig.DirectService)
	c := rig.New(t, options)
	for _, node := range c.Nodes {
		rig.ServeStreams(t, node.Host, ":7000")
	}
	return c
}

func startDirect(t *testing.T, options rig.Options) *rig.Cluster {
	t.Helper()
	c := newDirect(t, options)
	c.StartWith(c.Nodes[0], unit)
	c.AwaitDirect()
	return c
}

// watchEach opens a watch on each node's apiserver, and returns once the holder counts them.
func watchEach(c *rig.Cluster, from *lab.Host) map[*rig.Node]*rig.Watch {
	watches := map[*rig.Node]*rig.Watch{}
	for _, node := range c.Nodes {
		watches[node] = c.OpenWatchOn(node, from)
	}
	c.AwaitHolder().AwaitStatus("each backend has a watch", func(s status.Status) bool {
		return !slices.ContainsFunc(s.Services[0].Backends, func(b status.Backend) bool { return b.Connections == 0 })
	})
	return watches
}

// requireAlive sends each watch two lines. The second follows the client's answer to the first, which would be reset if its way were gone.
func requireAlive(t *testing.T, watches map[*rig.Node]*rig.Watch, nodes ...*rig.Node) {
	t.Helper()
	for _, node := range nodes {
		for range 2 {
			node.API.Emit("event")
			select {
			case <-watches[node].Lines:
			case <-time.After(lab.Patience):
				t.Fatalf("the watch on %s gets no line; it ended with %v", node.Name, watches[node].Err())
			}
		}
	}
}

func awaitEnd(t *testing.T, watch *rig.Watch) {
	t.Helper()
	lab.Eventually(t, "the watch on "+watch.Backend+" ends", func() bool { return !watch.Open() })
}

// seenFrom makes requests one after another, and returns the source addresses that the apiservers saw.
func seenFrom(t *testing.T, c *rig.Cluster, from *lab.Host, vip netip.Addr, requests int) map[netip.Addr]int {
	t.Helper()
	seen := map[netip.Addr]int{}
	for body, count := range c.Spread(from, at(vip, rig.Port)+"/from", requests) {
		source, err := netip.ParseAddrPort(strings.TrimSpace(body))
		lab.Check(t, err)
		seen[source.Addr()] += count
	}
	return seen
}

func requireOwnAddress(t *testing.T, c *rig.Cluster) {
	t.Helper()
	for _, vip := range c.VIPs {
		want := c.Client.IP
		if vip.Is6() {
			want = c.Client.IP6
		}
		// A new holder relays to the old one's server until it has heard from that node.
		lab.Eventually(t, "the apiservers see only "+want.String(), func() bool { return seenFrom(t, c, c.Client, vip, 6)[want] == 6 })
	}
}
