package holder

import (
	"testing"
	"time"

	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// splitForLong gives each side of a partition a holder that has had a client, and has given up on the other side.
func splitForLong(t lab.TB, c *rig.Cluster) (heal func()) {
	t.Helper()
	holder, otherClient := c.AwaitHolder(), c.LAN.Host("other-client", "192.0.2.51")
	heal = c.LAN.Partition([]*lab.Host{holder.Host, otherClient}, append(rig.Hosts(c.Others(holder)...), c.Client))
	lab.Eventually(t, "each side has a holder", func() bool { return len(c.Holders()) == 2 })
	awaitAlive(holder, 1)
	c.AwaitServing()
	lab.Eventually(t, "the other side serves too", func() bool {
		_, err := c.Get(otherClient, c.Endpoint())
		return err == nil
	})
	return heal
}

func TestLongPartitionHeals(t *testing.T) {
	t.Parallel()
	for _, extra := range []string{"conflictCheck: neighbor", "conflictCheck: tcp"} {
		t.Run(extra, func(t *testing.T) {
			t.Parallel()
			c := rig.Start(t, rig.Options{Extra: extra})
			splitForLong(t, c)()
			holder := c.AwaitHolder()
			awaitNeighbor(t, c, rig.VIP, holder)
			c.AwaitSettled()
			keepsVIP(t, c, holder)
		})
	}
}

func TestTwoHoldersSettleWithoutGossip(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{})
	heal := splitForLong(t, c)
	c.LAN.Block(nil, nil, lab.TCP|lab.UDP, gossipPort)
	heal()
	holder := c.AwaitHolder()
	awaitNeighbor(t, c, rig.VIP, holder)
	keepsVIP(t, c, holder)
}

func TestHolderWithoutClientsYields(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{})
	c.AwaitServing()
	holder := c.AwaitHolder()
	for _, standby := range c.Others(holder) {
		standby.Detach()
		lab.Eventually(t, "the standby takes the VIP on its island", standby.Holds)
		standby.Attach()
		if c.AwaitHolder() != holder {
			t.Fatalf("%s kept the VIP, though only %s had clients", standby.Name, holder.Name)
		}
		standby.Daemon.AwaitOutput("no client has used this node")
		c.AwaitSettled()
	}
}

func TestStandbyKeepsItsListOfClientsAcrossAnIsland(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 2})
	holder := c.AwaitHolder()
	standby, watch := c.Others(holder)[0], c.OpenDoomedWatch(holder, c.Client)
	awaitClientsKnown(c, holder, 1)
	standby.Detach()
	standby.Daemon.AwaitOutput("clients could not be reached")
	standby.Attach()
	c.AwaitHolder(standby)
	awaitClientsKnown(c, holder, 1)
	holder.PowerOff()
	awaitReset(t, "the client", watch)
}

func TestHolderThatCannotReceiveIsReplaced(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{})
	deaf := c.AwaitHolder()
	heal := c.LAN.Drop(nil, deaf.Host)
	c.AwaitServing()
	lab.Eventually(t, "a standby says why it took over", func() bool {
		s := c.Others(deaf)[1].Status()
		return s.Holder != deaf.Name && s.HolderReason == deaf.Name+" could send but not receive"
	})
	heal()
	holder := c.AwaitHolder()
	awaitNeighbor(t, c, rig.VIP, holder)
	keepsVIP(t, c, holder)
}

// BenchmarkHeal reports the time from the end of a partition until one node
// has the VIP and the client knows which.
func BenchmarkHeal(b *testing.B) {
	var total, worst time.Duration
	for range b.N {
		c := rig.Start(b, rig.Options{})
		splitForLong(b, c)()
		healed := time.Now()
		awaitNeighbor(b, c, rig.VIP, c.AwaitHolder())
		total, worst = total+time.Since(healed), max(worst, time.Since(healed))
	}
	if worst > 2*time.Second {
		b.Errorf("the worst took %v, and should take at most 2 s", worst)
	}
	b.ReportMetric(float64(total)/float64(b.N), "ns/op")
	b.ReportMetric(float64(worst.Milliseconds()), "worst-ms")
}
