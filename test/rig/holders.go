package rig

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/cpvip/cpvip/test/lab"
)

// Holds reports whether the node's kernel has the cluster's first VIP.
func (n *Node) Holds() bool { return n.Has(n.cluster.VIPs[0]) }

// Holders returns the nodes whose kernels have the first VIP, leaving out those
// that are detached or have no carrier.
func (c *Cluster) Holders() []*Node { return holdersOf(c.VIPs[0], c.Nodes) }

func holdersOf(vip netip.Addr, nodes []*Node) []*Node {
	lacks := func(n *Node) bool { return !n.Has(vip) || !n.Connected() }
	holders := slices.DeleteFunc(slices.Clone(nodes), lacks)
	if len(holders) > 1 {
		// The kernels are read in turn, so a move between two readings looks like
		// two holders. Those that have it twice over had it at the same moment.
		return slices.DeleteFunc(holders, lacks)
	}
	return holders
}

// AwaitHolder waits until exactly one connected node has the VIPs, and is none
// of those excluded, and returns it.
func (c *Cluster) AwaitHolder(excluded ...*Node) *Node {
	c.t.Helper()
	var holders []*Node
	lab.Eventually(c.t, "one node alone has the VIP", func() bool {
		holders = c.Holders()
		return len(holders) == 1 && !slices.Contains(excluded, holders[0]) &&
			!slices.ContainsFunc(c.VIPs, func(vip netip.Addr) bool { return !holders[0].Has(vip) })
	})
	return holders[0]
}

// HolderWatch follows the VIPs from kernel to kernel.
type HolderWatch struct {
	stop func()

	mu       sync.Mutex
	holders  map[netip.Addr][]*Node
	moves    int
	overlaps int
}

// Reattaching a node raises no address event, so the watch also looks unprompted.
const holderPoll = 100 * time.Millisecond

// WatchHolders looks at the present nodes whenever an address changes on one,
// until the watch is stopped or the test ends.
func (c *Cluster) WatchHolders() *HolderWatch {
	c.t.Helper()
	w := &HolderWatch{holders: map[netip.Addr][]*Node{}}
	nodes, vips, done := slices.Clone(c.Nodes), slices.Clone(c.VIPs), make(chan struct{})
	var wg sync.WaitGroup
	w.stop = sync.OnceFunc(func() {
		close(done)
		wg.Wait()
		w.look(vips, nodes)
	})
	c.t.Cleanup(w.stop)
	w.look(vips, nodes)
	for _, node := range nodes {
		updates := make(chan netlink.AddrUpdate)
		if err := netlink.AddrSubscribeAt(node.Namespace(), updates, done); err != nil {
			c.t.Fatalf("rig: watch the addresses of %s: %v", node.Name, err)
		}
		wg.Go(func() {
			for range updates {
				w.look(vips, nodes)
			}
		})
	}
	wg.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(holderPoll):
				w.look(vips, nodes)
			}
		}
	})
	return w
}

func (w *HolderWatch) look(vips []netip.Addr, nodes []*Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, vip := range vips {
		before, now := w.holders[vip], holdersOf(vip, nodes)
		if len(now) == 0 {
			continue
		}
		if len(now) > 1 && len(before) <= 1 {
			w.overlaps++
		}
		newcomer := slices.ContainsFunc(now, func(n *Node) bool { return !slices.Contains(before, n) })
		if vip == vips[0] && len(before) > 0 && newcomer {
			w.moves++
		}
		w.holders[vip] = now
	}
}

// Stop ends the watch, after a last look.
func (w *HolderWatch) Stop() { w.stop() }

// Moves returns how often the first VIP has appeared on another node.
func (w *HolderWatch) Moves() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.moves
}

// Overlaps returns how often a VIP came to be on two connected nodes at once.
func (w *HolderWatch) Overlaps() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.overlaps
}

// ForbidTwoHolders fails the test if a VIP is ever on two connected nodes, from
// now until the test ends or the watch is stopped.
func (c *Cluster) ForbidTwoHolders() *HolderWatch {
	c.t.Helper()
	return c.forbid("there were two holders", (*HolderWatch).Overlaps)
}

// ForbidMoves is like [Cluster.ForbidTwoHolders], for any other node having the VIP.
func (c *Cluster) ForbidMoves() *HolderWatch {
	c.t.Helper()
	return c.forbid("another node took the VIP", (*HolderWatch).Moves)
}

func (c *Cluster) forbid(event string, count func(*HolderWatch) int) *HolderWatch {
	c.t.Helper()
	w := c.WatchHolders()
	c.t.Cleanup(func() {
		w.Stop()
		if n := count(w); n > 0 {
			c.t.Errorf("%s, %d time(s)", event, n)
		}
	})
	return w
}
