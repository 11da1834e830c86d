package holder

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// cutOff detaches a node for a period, and until it has served its own pod from its own copy of the VIP.
func cutOff(t *testing.T, c *rig.Cluster, node *rig.Node, pod *lab.Host, period time.Duration) {
	t.Helper()
	node.Detach()
	end := time.Now().Add(period)
	lab.Eventually(t, node.Name+" has the VIP on its island", node.Holds)
	c.AwaitServingAt(pod, c.Endpoint())
	time.Sleep(time.Until(end))
}

func TestStandbyThatWasCutOffLetsGo(t *testing.T) {
	type scene struct {
		options rig.Options
		busy    bool
		period  time.Duration
	}
	inParallel(t, map[string]scene{
		"idle clients":                {},
		"idle clients, two nodes":     {options: rig.Options{Nodes: 2}},
		"busy clients":                {busy: true},
		"back while it wakes clients": {period: time.Second},
		"IPv6 only":                   {options: rig.Options{IPv6Only: true}},
	}, func(t *testing.T, s scene) {
		c := rig.New(t, s.options)
		standby := c.Nodes[1]
		winTieBreaks(t, standby)
		holder, pod := startHealthy(c), standby.Behind("pod", lab.Routed)
		keepAsking(t, c, pod)
		watch := c.OpenWatchOn(holder, c.Client)
		if s.busy {
			keepAsking(t, c, c.Client)
			// The client acknowledges each line, to whichever node it last heard announce.
			rig.StartProbe(t, 20*time.Millisecond, func() error { holder.API.Emit("news"); return nil })
		}
		standby.AwaitStatus("it knows whom to wake", func(s status.Status) bool { return s.ClientsToWake > 0 })
		before := holder.Status().Counters.Transitions

		cutOff(t, c, standby, pod, cmp.Or(s.period, 2*time.Second))
		standby.Attach()
		if c.AwaitHolder() != holder {
			t.Fatalf("%s kept the VIP, though %s served the LAN", standby, holder)
		}
		keepsVIP(t, c, holder)
		requireFlowing(t, c, watch)
		if holder.Status().Counters.Transitions != before {
			t.Errorf("%s released the VIP for a moment", holder)
		}
		c.AwaitServingAt(pod, c.Endpoint())
		awaitReachable(t, c.Nodes, holder)
		for _, node := range c.Nodes {
			s := node.AwaitStatus("it says who was cut off", func(s status.Status) bool {
				return rig.Member(s, standby.Name).Unsteady &&
					slices.ContainsFunc(s.Events, func(e status.Event) bool { return hasAll(e.Message, standby.Name, "was cut off") })
			})
			if rig.Member(s, holder.Name).Unsteady || strings.Contains(s.HolderReason, "stopped answering") {
				t.Errorf("%s blames %s: %q, %+v", node, holder, s.HolderReason, s.Members)
			}
		}
	})
}

func TestHolderThatWasCutOffLetsGo(t *testing.T) {
	inParallel(t, sizes, func(t *testing.T, nodes int) {
		c := rig.New(t, rig.Options{Nodes: nodes})
		winTieBreaks(t, c.Nodes[0])
		old := startHealthy(c)
		pod := old.Behind("pod", lab.Routed)
		keepAsking(t, c, pod)
		c.AwaitServing()

		cutOff(t, c, old, pod, 2*time.Second)
		successor := c.AwaitHolder(old)
		c.AwaitServing()
		watch := c.OpenWatchOn(successor, c.Client)
		successor.AwaitStatus("it counts the client", func(s status.Status) bool { return s.Services[0].Connections > 0 })
		old.Attach()
		if c.AwaitHolder() != successor {
			t.Fatalf("%s kept the VIP, though %s served the LAN", old, successor)
		}
		keepsVIP(t, c, successor)
		requireFlowing(t, c, watch)
		awaitReachable(t, c.Nodes, successor)
	})
}
