//go:build programs

package routed

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/racks"
	"github.com/cpvip/cpvip/test/rig"
)

func TestTheManualsExamplesWork(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/routed.md")
	lab.Check(t, err)
	example := func(language string) string {
		return string(regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(page)[1])
	}
	for _, program := range birdAndFRR {
		t.Run(program.String(), func(t *testing.T) {
			t.Parallel()
			n := racks.New(t, racks.Options{Nodes: 1, Routers: []racks.Program{program}, Password: "PASSWORD"})
			node, router := n.Nodes[0], n.Routers[0]
			router.Config = example(strings.ToLower(program.String()))
			node.WriteConfig(example("yaml"))
			node.WriteFile("/etc/cpvip/secret", rig.Secret)
			n.StartRouters()
			node.Launch()
			n.AwaitRouted(node)
			awaitServed(n)
			node.AwaitStatus("BFD is up", func(s status.Status) bool { return s.Routing.Sessions[0].BFD == status.BFDUp })
		})
	}
}

// This is a migration from kube-vip, which has stopped on the first node and still runs on the second.
func TestNothingIsAnnouncedWhileAnotherProgramServesTheVIP(t *testing.T) {
	t.Parallel()
	n := racks.New(t, racks.Options{Nodes: 2, Routers: onlyBIRD})
	node, other := n.Nodes[0], n.Nodes[1]
	n.StartRouters()
	address, err := netlink.ParseAddr(racks.VIP.String() + "/32")
	lab.Check(t, err)
	loopback := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}
	lab.Check(t, other.Netlink().AddrAdd(loopback, address))
	lab.Check(t, other.Netlink().RouteAdd(&netlink.Route{Dst: address.IPNet, LinkIndex: loopback.Index}))
	speaker := n.OnNode(other.Host, racks.BIRD)
	speaker.Learn = 254
	speaker.Start()
	awaitServed(n)

	node.Launch()
	node.AwaitStatus("it waits", func(s status.Status) bool {
		return s.Role == status.RoleBlocked && s.Routing.Sessions[0].State == status.SessionEstablished
	})
	awaitPaths(t, n.Routers[0], racks.VIP, []string{"[cp2 "}, "[cp1 ")
	speaker.Stop()
	n.AwaitRouted(node)
}
