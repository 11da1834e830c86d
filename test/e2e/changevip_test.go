package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

var (
	oldVIP = rig.VIP
	newVIP = netip.MustParseAddr("192.0.2.101")
)

func withVIPs(peers string, vips ...netip.Addr) string {
	return fmt.Sprintf("vip: %s\nsecret: %s\n%s\n", strings.ReplaceAll(fmt.Sprint(vips), " ", ", "), rig.Secret, peers)
}

// handOverAndRestart is the manual's step on one node.
func handOverAndRestart(node *rig.Node) {
	if node.Status().Role == status.RoleHolder {
		node.RequireRefusal(1, "run `cpvip handover` first", "restart")
		node.MustCLI("handover")
	}
	node.MustCLI("restart")
}

func stopAndStart(node *rig.Node) {
	node.Stop()
	node.Start()
}

func TestTheVIPChangesWithNoOutage(t *testing.T) {
	t.Parallel()
	const peers = "peers: [192.0.2.11, 192.0.2.12, 192.0.2.13]"
	for name, way := range map[string]struct {
		peers       string
		restart     func(*rig.Node)
		holderFirst bool
	}{
		"as in the manual":                   {peers, handOverAndRestart, false},
		"the holder first, with no peers":    {"", handOverAndRestart, true},
		"stopping each daemon, holder first": {peers, stopAndStart, true},
		"stopping each daemon, no peers":     {"", stopAndStart, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := rig.New(t, rig.Options{VIPs: []netip.Addr{oldVIP, newVIP}, Config: withVIPs(way.peers, oldVIP)})
			c.ForbidTwoHolders()
			// pass changes every node, and checks all along that the address which stays is served.
			pass := func(staying netip.Addr, midway func(changed *rig.Node), vips ...netip.Addr) {
				c.VIPs = []netip.Addr{staying}
				order := append(c.Others(c.AwaitHolder()), c.AwaitHolder())
				if way.holderFirst {
					slices.Reverse(order)
				}
				for i, node := range order {
					node.WriteConfig(withVIPs(way.peers, vips...))
					way.restart(node)
					for _, observer := range c.Nodes {
						observer.AwaitStatus("all three gossip, and know the holder", func(s status.Status) bool { return rig.CountAlive(s) == 3 && s.Holder != "" })
					}
					c.AwaitServing()
					if i == 0 {
						midway(node)
					}
				}
				c.AwaitHealthy()
				// Only a handover may have moved it: any other claim follows a silence.
				if took := slices.DeleteFunc(c.Nodes[0].Events("took the VIP"), func(e status.Event) bool {
					return strings.HasSuffix(e.Message, "to hand it over") || strings.HasSuffix(e.Message, "is stopping")
				}); len(took) != 1 {
					t.Errorf("after the first claim, the VIP was unheld: %v", took)
				}
			}
			c.VIPs = []netip.Addr{oldVIP}
			c.StartWith(c.Nodes[0])
			c.Nodes[0].MustCLI("drain", "192.0.2.13", "--timeout", "0")

			pass(oldVIP, func(changed *rig.Node) {
				changed.RequireRefusal(1, "nobody holds 192.0.2.101", "wait", "--for", "vip", "--timeout", "0")
				for _, node := range c.Nodes {
					node.AwaitStatus("it has heard of the change", func(s status.Status) bool { return rig.Warning(s, "config-differs") != "" })
					node.RequireRefusal(1, "in its config", "wait", "--for", "healthy", "--timeout", "0")
				}
			}, oldVIP, newVIP)
			c.AwaitServingAt(c.Client, "192.0.2.101:6443")
			pass(newVIP, func(changed *rig.Node) {
				changed.MustCLI("wait", "--for", "vip")
				changed.RequireRefusal(1, "has other VIPs", "wait", "--for", "healthy", "--timeout", "0")
			}, newVIP)

			for _, node := range c.Nodes {
				if s := node.Status(); node.Has(oldVIP) || !rig.Member(s, "cp3").Drained || len(s.Warnings) > 0 {
					t.Errorf("%s has the old VIP, or has lost the drain: %+v", node.Name, s)
				}
			}
			t.Log("a node that never knew the old VIP can join")
			c.Config = withVIPs(way.peers, newVIP)
			c.AddNode("cp4", 14).Start()
			c.Nodes[0].AwaitStatus("four are alive", func(s status.Status) bool { return rig.CountAlive(s) == 4 })
			if missing := c.Nodes[0].Events("is missing"); len(missing) > 0 {
				t.Errorf("the change shows as a fault: %v", missing)
			}
		})
	}
}

func TestANewVIPThatIsTakenCostsTheOldOneNothing(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 2})
	holder := c.AwaitHolder()
	standby := c.Others(holder)[0]
	c.ForbidMoves()
	c.LAN.Host("squatter", newVIP.String())
	standby.WriteConfig(withVIPs("peers: [192.0.2.11, 192.0.2.12]", oldVIP, newVIP))
	standby.MustCLI("restart")
	watch := c.OpenWatch(c.Client, c.Endpoint())
	holder.AwaitStatus("it knows the standby's VIPs", func(s status.Status) bool { return rig.Member(s, standby.Name).ExtraVIP })
	holder.RequireRefusal(1, "keeps the VIP", "handover")
	if !watch.Open() {
		t.Errorf("a client was reset: %v", watch.Err())
	}
	lab.RequirePhrases(t, standby.Log(), "cannot take the VIP: something else has 192.0.2.101")
}

func TestANodeThatMissedTheChangeRejoins(t *testing.T) {
	t.Parallel()
	const peers = "peers: [192.0.2.11, 192.0.2.12]"
	c := rig.New(t, rig.Options{Nodes: 2, VIPs: []netip.Addr{newVIP}, Config: withVIPs(peers, oldVIP, newVIP)})
	changed, late := c.Nodes[0], c.Nodes[1]
	c.StartWith(changed)
	c.ForbidTwoHolders()
	late.Stop()
	changed.WriteConfig(withVIPs(peers, newVIP))
	stopAndStart(changed)
	c.AwaitHolder()
	for _, config := range []string{c.Config, withVIPs(peers, newVIP)} {
		late.WriteConfig(config)
		late.Start()
		c.AwaitSettled()
		late.Stop()
	}
}
