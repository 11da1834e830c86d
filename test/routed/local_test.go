//go:build programs

package routed

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/sockdiag"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/racks"
	"github.com/cpvip/cpvip/test/rig"
)

func TestLocalForwardingFollowsTheHoldersOwnServer(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(lab.TB, racks.Options) *racks.Network{"bgp": racks.Start, "route": startWithOwnBIRD} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := start(t, racks.Options{Routers: birdAndFRR, BFD: true, Extra: "services: [{name: api, port: 6443, forwarding: local}]"})
			cp1, cp2, cp3 := n.Nodes[0], n.Nodes[1], n.Nodes[2]
			requireOnly := func(node *rig.Node, clients ...*lab.Host) {
				t.Helper()
				for _, client := range clients {
					if got := n.Spread(client, n.Endpoint(), 4); got[node.Name] != 4 {
						t.Errorf("%s reached %v, want only %s", client.Name, got, node.Name)
					}
				}
			}
			requireOnly(cp1, n.Clients...)
			cp3.AwaitStatus("a check has come through the routers", func(s status.Status) bool {
				return s.Services[0].Reachable != nil && *s.Services[0].Reachable && len(s.Warnings) == 0
			})
			if log := cp1.API.ErrorLog(); log != "" {
				t.Errorf("the server saw the checks: %s", log)
			}

			t.Log("a handover resets the idle clients of the last holder's server")
			watch := openKnownWatch(n, n.Client, cp3)
			withoutRefusals(t, n, func() {
				cp3.MustCLI("handover", "cp2")
				n.AwaitRouted(cp2)
				awaitEnd(t, watch)
			})
			requireOnly(cp2, n.Clients...)
			lab.Within(t, 12*time.Second, "the server on cp1 has no socket left for them", func() bool { return !hasClient(t, cp1, n.Client) })

			t.Log("the holder's server stops being ready, so even that node's own clients go to the next")
			cp2.API.SetReadiness(lab.ShuttingDown)
			next, last := cp1, cp3
			if n.AwaitRoutedAway(cp2) == cp3 {
				next, last = cp3, cp1
			}
			// Before the short connections, one of which might be counted in its place.
			watch = openKnownWatch(n, n.Clients[1], last)
			lab.Eventually(t, "the VIP leaves cp2", func() bool { return !cp2.Holds() })
			requireOnly(next, n.Client, cp2.Host)

			t.Log("the holder dies")
			n.PowerOff(next)
			n.AwaitRouted(last)
			awaitEnd(t, watch)
			requireOnly(last, n.Clients...)
		})
	}
}

func hasClient(t *testing.T, node *rig.Node, client *lab.Host) bool {
	t.Helper()
	var sockets []sockdiag.Socket
	lab.Check(t, node.Do(func() error {
		conn, err := sockdiag.Dial()
		if err != nil {
			return err
		}
		defer conn.Close()
		sockets, err = conn.List(sockdiag.Open, func(local netip.AddrPort) bool { return local.Addr() == racks.VIP })
		return err
	}))
	return slices.ContainsFunc(sockets, func(s sockdiag.Socket) bool { return s.Remote.Addr() == client.IP })
}
