//go:build soak

package soak

import (
	"flag"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

var (
	faultSeed  = flag.Uint64("fault-seed", 1, "the seed of the random faults")
	faultCount = flag.Int("faults", 200, "how many random faults to run")
)

var bothVIPs = []netip.Addr{rig.VIP, rig.VIP6}

// A fault strikes a node, and returns what ends it.
type fault struct {
	name   string
	strike func(c *rig.Cluster, n *rig.Node) (end func())
}

var faults = []fault{
	{"power off", func(_ *rig.Cluster, n *rig.Node) func() { n.PowerOff(); return func() { n.PowerOn() } }},
	{"SIGKILL", func(_ *rig.Cluster, n *rig.Node) func() { n.Kill(); return func() { n.Start() } }},
	{"SIGTERM", func(_ *rig.Cluster, n *rig.Node) func() { n.Stop(); return func() { n.Start() } }},
	{"freeze", func(_ *rig.Cluster, n *rig.Node) func() { n.Daemon.Freeze(); return n.Daemon.Thaw }},
	{"detach", func(_ *rig.Cluster, n *rig.Node) func() { n.Detach(); return n.Attach }},
	{"carrier loss", func(_ *rig.Cluster, n *rig.Node) func() { n.CutCarrier(); return n.RestoreCarrier }},
	{"interface removed", func(_ *rig.Cluster, n *rig.Node) func() { n.Remove(); return n.Create }},
	{"deaf", func(c *rig.Cluster, n *rig.Node) func() { return c.LAN.Drop(nil, n.Host) }},
	{"mute", func(c *rig.Cluster, n *rig.Node) func() { return c.LAN.Drop(n.Host, nil) }},
	{"gossip blocked", func(c *rig.Cluster, n *rig.Node) func() { return c.LAN.Block(n.Host, nil, lab.TCP|lab.UDP, 7640) }},
	{"address deleted", func(_ *rig.Cluster, n *rig.Node) func() { n.RemoveAddress(rig.VIP); return func() {} }},
	{"rules flushed", func(_ *rig.Cluster, n *rig.Node) func() { n.FlushRuleset(); return func() {} }},
	{"handover", func(_ *rig.Cluster, n *rig.Node) func() { n.CLI("handover"); return func() {} }},
	{"reload", func(_ *rig.Cluster, n *rig.Node) func() { n.MustCLI("reload"); return func() {} }},
}

func TestRandomFaultsLeaveOneHolderAndNothingElse(t *testing.T) {
	rig.UnderEachSteering(t, func(t *testing.T, steering string) {
		c := rig.Start(t, rig.Options{VIPs: bothVIPs, Extra: "steering: " + steering})
		strikeAtRandom(t, c, uint64(len(steering)), func(_ fault, _ *rig.Node, strike func()) { strike() })
		requireCleanStop(t, c)
	})
}

// strikeAtRandom passes each fault to around, with a function that makes it, ends it, and waits for the cluster.
func strikeAtRandom(t *testing.T, c *rig.Cluster, stream uint64, around func(chosen fault, victim *rig.Node, strike func())) {
	footprints := c.Footprints()
	random := rand.New(rand.NewPCG(*faultSeed, stream))
	for i := 0; i < *faultCount && !t.Failed(); i++ {
		victim, chosen := c.AwaitHolder(), faults[random.IntN(len(faults))]
		if random.IntN(4) == 0 {
			victim = c.Others(victim)[random.IntN(len(c.Nodes)-1)]
		}
		// Most faults end in the midst of the reaction to them; some outlast the lease.
		span := time.Duration(random.IntN([]int{100, 700, 700, 4500}[random.IntN(4)])) * time.Millisecond
		around(chosen, victim, func() {
			t.Logf("fault %d of seed %d: %s on %s for %v", i+1, *faultSeed, chosen.name, victim.Name, span)
			end := chosen.strike(c, victim)
			time.Sleep(span)
			end()

			c.AwaitSettled()
			c.AwaitServing()
			holder := c.AwaitHolder()
			lab.Eventually(t, "no other node has either VIP", func() bool {
				return !slices.ContainsFunc(c.Others(holder), func(n *rig.Node) bool { return n.Has(rig.VIP) || n.Has(rig.VIP6) })
			})
		})
		// Restarts would hide a leak if only the end were looked at.
		if i%10 == 9 {
			c.AwaitFootprints(footprints)
		}
	}
}

func requireCleanStop(t *testing.T, c *rig.Cluster) {
	for _, node := range c.Nodes {
		node.Stop()
	}
	for _, node := range c.Nodes {
		if left := node.KernelFootprint(); node.Has(rig.VIP) || node.Has(rig.VIP6) || left.Rules+left.Programs > 0 {
			t.Errorf("%s is left with %v and %+v", node.Name, node.Addresses(), left)
		}
	}
}
