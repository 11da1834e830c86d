package e2e

import (
	"net/netip"
	"testing"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// Starting the stand-in binds the wildcard address, or fails the test. That is
// also all that kubeadm's preflight asks of the port.
func TestAPIServerAndVIPShareTheirPort(t *testing.T) {
	rig.UnderEachSteering(t, func(t *testing.T, steering string) {
		// In turn, so that the open watches do not keep requests from their backends.
		c := rig.New(t, rig.Options{NoAPIServers: true, Extra: "steering: " + steering + "\n" + apiService("balance: roundrobin")})
		node, others := c.Nodes[0], c.Nodes[1:]
		for _, other := range others {
			other.API.Start()
		}
		onlyTheVIPIsBalanced := func() {
			t.Helper()
			node.AwaitBackend(node.APIAddress(), status.BackendReady)
			awaitReach(t, c, c.Client, c.Endpoint(), "cp1", "cp2", "cp3")
			if got := c.Spread(c.Client, node.APIAddress(), 6); got["cp1"] != 6 {
				t.Errorf("the node's own address was balanced: %v", got)
			}
		}

		t.Log("the apiserver starts after cpvip, beside open connections")
		if got := startLoneBalancer(c).Status().Steering; got != steering {
			t.Fatalf("steering is %s", got)
		}
		early := c.OpenWatch(c.Client, c.Endpoint())
		node.API.Start()
		onlyTheVIPIsBalanced()

		t.Log("it restarts under open connections")
		watches := watchOnEach(t, c)
		node.API.Kill()
		node.API.Start()
		onlyTheVIPIsBalanced()
		requireDelivery(t, watches, others...)
		if !early.Open() {
			t.Errorf("a watch on %s has ended: %v", early.Backend, early.Err())
		}

		t.Log("cpvip starts after it")
		node.Stop()
		startLoneBalancer(c)
		onlyTheVIPIsBalanced()
	})
}

func TestClientsAreBalancedWhereverTheyAre(t *testing.T) {
	rig.UnderEachSteering(t, func(t *testing.T, steering string) {
		c := rig.Start(t, rig.Options{VIPs: []netip.Addr{rig.VIP, rig.VIP6}, Extra: "steering: " + steering})
		holder := c.AwaitHolder()
		for _, from := range []*lab.Host{
			c.Client, holder.Host, c.Others(holder)[0].Host, holder.Behind("pod", lab.Routed), holder.Behind("masqueraded-pod", lab.Masquerade),
		} {
			for _, vip := range c.VIPs {
				awaitReach(t, c, from, netip.AddrPortFrom(vip, rig.Port).String(), "cp1", "cp2", "cp3")
			}
		}
	})
}

func TestSteeringOutlivesAFlushOfTheFirewall(t *testing.T) {
	rig.UnderEachSteering(t, func(t *testing.T, steering string) {
		c := rig.New(t, rig.Options{Extra: "steering: " + steering})
		node := startLoneBalancer(c)
		for range 2 {
			node.FlushRuleset()
			awaitReach(t, c, c.Client, c.Endpoint(), "cp1", "cp2", "cp3")
		}
	})
}
