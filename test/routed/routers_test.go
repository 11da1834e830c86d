//go:build programs

package routed

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/racks"
	"github.com/cpvip/cpvip/test/rig"
)

func TestARouterThatRestartsOrSendsATableDisturbsNothing(t *testing.T) {
	t.Parallel()
	const table = 50_000
	n := racks.Start(t, racks.Options{Routers: onlyBIRD})
	cp1, router := n.Nodes[0], n.Routers[0]
	watch := n.OpenWatch(n.Client, n.Endpoint())
	router.Stop()
	if outages := n.Nodes[1].AwaitHealth(status.Down).Outages(); !strings.Contains(fmt.Sprint(outages), "cannot") {
		t.Errorf("the outages are %v", outages)
	}
	router.Table, router.Neighbor("cp1").Export = table, true
	router.Start()
	n.AwaitReady()
	awaitTable(t, router, table)
	n.AwaitRouted(cp1)
	requireAlive(t, n, watch)
	if s := cp1.Status(); drops(s) != 1 || s.Counters.Transitions != 1 {
		t.Errorf("cp1 lost %d sessions, and took or released the VIP %d times", drops(s), s.Counters.Transitions)
	}
	if routes, _ := cp1.Netlink().RouteList(nil, 0); len(routes) > 10 {
		t.Errorf("cp1 has taken routes: it has %d", len(routes))
	}
	if conn, err := router.Dial("tcp", netip.AddrPortFrom(cp1.IP, 179).String()); err == nil {
		conn.Close()
		t.Error("cp1 listens on port 179")
	}
}

func TestARouterThatFlapsLeaksNothingAndStallsNoClientOfTheOther(t *testing.T) {
	slow(t)
	t.Parallel()
	for _, program := range birdAndFRR {
		t.Run(program.String(), func(t *testing.T) {
			t.Parallel()
			const flaps = 3
			n := racks.New(t, racks.Options{Nodes: 1, Routers: []racks.Program{racks.BIRD, program}, BFD: true, Extra: "services: [{port: 7000}]"})
			node, router := n.Nodes[0], n.Routers[1]
			rig.ServeStreams(t, node.Host, ":7000")
			n.StartRouters()
			n.StartNodes()
			streams := rig.OpenStreams(t, n.Client, racks.VIP.String()+":7000", rig.Load{Chatty: 2})
			before := n.Footprints()
			for i := range uint64(flaps) {
				if i == 0 {
					router.Stop()
					router.Start()
				} else {
					router.ResetSessions()
				}
				node.AwaitStatus("the session is back", func(s status.Status) bool {
					session := s.Routing.Sessions[1]
					return session.Drops > i && session.BFD == status.BFDUp && len(session.Announced) > 0
				})
			}
			n.AwaitRouted(node)
			n.AwaitFootprints(before)
			streams.Finish()
			if s := node.Status(); s.Routing.Sessions[0].Drops > 0 || s.Counters.Transitions != 1 {
				t.Errorf("the other session has ended, or the VIP has moved: %+v, %+v", s.Routing, s.Counters)
			}
		})
	}
}
