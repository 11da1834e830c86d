//go:build programs

package routed

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/doctor"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/browser"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/racks"
	"github.com/cpvip/cpvip/test/rig"
)

func examine(t *testing.T, node *rig.Node) (report doctor.Report) {
	t.Helper()
	lab.Check(t, json.Unmarshal([]byte(node.CLI("doctor", "-o", "json").Stdout), &report))
	return report
}

func hasFinding(report doctor.Report, code, phrase string) bool {
	return slices.ContainsFunc(report.Findings, func(f diag.Finding) bool { return f.Code == code && strings.Contains(f.Seen, phrase) })
}

// requireNamed looks for a running daemon's fault wherever an operator would.
func requireNamed(t *testing.T, node *rig.Node, code, phrase string) {
	t.Helper()
	if report := examine(t, node); !hasFinding(report, code, phrase) {
		t.Errorf("beside the daemon, doctor finds %+v", report.Findings)
	}
	lab.RequirePhrases(t, squeeze(node.CLI("status").Stdout), phrase)
	lab.RequirePhrases(t, node.Metrics(), fmt.Sprintf("cpvip_warnings{code=%q}", code))
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestTheUsualFaultsAreNamed(t *testing.T) {
	t.Parallel()
	edit := func(n *racks.Network, old, replacement string) {
		n.Nodes[0].WriteConfig(strings.ReplaceAll(n.Config, old, replacement))
	}
	both := func(n *racks.Network, change func(*racks.Neighbor)) {
		for _, router := range n.Routers {
			change(router.Neighbor("cp1"))
		}
	}
	for _, fault := range []struct {
		name, code, phrase string
		password           string
		cause              func(*racks.Network)
	}{
		{"the router's AS", "bgp-wrong-as", "has AS 65000, and the config says 64999", "", func(n *racks.Network) { edit(n, "as: 65000", "as: 64999") }},
		{"the node's AS", "bgp-wrong-as", "expects another AS from this node than 65009", "", func(n *racks.Network) { edit(n, "localAS: 65001", "localAS: 65009") }},
		{"another password", "bgp-wrong-password", "does not answer with this password", "ours", func(n *racks.Network) {
			both(n, func(s *racks.Neighbor) { s.Password = "theirs" })
		}},
		{"a password on the node only", "bgp-wrong-password", "has no password for this node", "ours", func(n *racks.Network) {
			both(n, func(s *racks.Neighbor) { s.Password = "" })
		}},
		{"a blocked port", "bgp-blocked", "does not answer on TCP port 179", "", func(n *racks.Network) { n.Racks[0].Block(nil, nil, lab.TCP, 179) }},
		{"an unknown neighbor", "bgp-session-down", "accepts a connection, and no session", "", func(n *racks.Network) {
			both(n, func(s *racks.Neighbor) { s.Address = s.Address.Next() })
		}},
	} {
		t.Run(fault.name, func(t *testing.T) {
			t.Parallel()
			n := racks.New(t, racks.Options{Nodes: 1, Routers: birdAndFRR, Password: fault.password})
			node := n.Nodes[0]
			fault.cause(n)
			n.StartRouters()
			if report := examine(t, node); !hasFinding(report, fault.code, fault.phrase) || len(report.Routing.Sessions) != 2 {
				t.Errorf("before the daemon runs, doctor finds %+v", report.Findings)
			}
			node.Launch()
			node.AwaitStatus("it is down, and names the fault for each router", func(s status.Status) bool {
				named := slices.DeleteFunc(slices.Clone(s.Warnings), func(w status.Warning) bool { return w.Code != fault.code || !strings.Contains(w.Message, fault.phrase) })
				return len(named) == 2 && s.Holder != "" && s.Health() == status.Down
			})
			requireNamed(t, node, fault.code, fault.phrase)
		})
	}
}

func TestAnotherDaemonsSessionIsLeftAlone(t *testing.T) {
	t.Parallel()
	n := racks.New(t, racks.Options{Nodes: 1, Routers: onlyBIRD})
	node, router := n.Nodes[0], n.Routers[0]
	n.StartRouters()
	calico := n.OnNode(node.Host, racks.BIRD)
	calico.Learn = 254
	calico.Start()
	lab.Eventually(t, "the other daemon has its session", func() bool { return strings.Contains(router.Birdc("show protocols cp1"), "Established") })
	if report := examine(t, node); !hasFinding(report, "bgp-session-taken", "has a BGP session") {
		t.Errorf("doctor finds %+v", report.Findings)
	}
	node.Launch()
	if message := node.AwaitWarning("bgp-session-taken"); !strings.Contains(message, "announce: route") {
		t.Errorf("the warning is: %s", message)
	}
	requireNamed(t, node, "bgp-session-taken", "has a BGP session")
	calico.Stop()
	n.AwaitRouted(node)
}

func TestAFilteredRouteIsNamedAndTheVIPMovesAwayFromIt(t *testing.T) {
	t.Parallel()
	n := racks.Start(t, racks.Options{Routers: []racks.Program{racks.BIRD, racks.BIRD}})
	cp1, cp2 := n.Nodes[0], n.Nodes[1]
	filter := func(router *racks.Router, on bool, names ...string) {
		for _, name := range names {
			router.Neighbor(name).Reject = on
		}
		router.Reload()
	}

	t.Log("one router filters every node's route")
	filter(n.Routers[1], true, "cp1", "cp2", "cp3")
	if message := cp1.AwaitWarning("route-filtered"); !strings.Contains(message, n.Routers[1].Neighbor("cp1").Local.String()) {
		t.Errorf("the warning is: %s", message)
	}
	if s := cp1.Status(); s.Health() != status.Degraded || s.Role != status.RoleHolder {
		t.Errorf("cp1 is the %s, and says %s", s.Role, s.Health())
	}
	requireNamed(t, cp1, "route-filtered", "filters the route")
	filter(n.Routers[1], false, "cp1", "cp2", "cp3")
	n.AwaitReady()

	t.Log("both filter the holder's")
	for _, router := range n.Routers {
		filter(router, true, "cp1")
	}
	n.AwaitRouted(cp2)
	awaitServed(n)
}

func TestAHolderWithoutSessionsHandsOver(t *testing.T) {
	t.Parallel()
	n := racks.Start(t, racks.Options{Routers: onlyBIRD})
	cp1, cp2, cp3 := n.Nodes[0], n.Nodes[1], n.Nodes[2]
	n.Routers[0].Birdc(`disable cp1 "back at noon"`)
	n.AwaitRouted(cp2)
	cp3.AwaitStatus("it names the node", func(s status.Status) bool {
		return rig.Member(s, "cp1").Route == status.RouteFailing && s.Health() == status.Degraded
	})
	if code, _ := cp1.Readyz(); code != 503 || len(cp1.Events("back at noon")) != 1 {
		t.Errorf("/readyz answers %d, and the events are %v", code, cp1.Events())
	}
	cp3.RequireRefusal(1, "cannot announce", "handover", "cp1")
}

func TestStatusThePageAndMetricsShowEachSession(t *testing.T) {
	t.Parallel()
	n := racks.New(t, racks.Options{Nodes: 1, BFD: true})
	node := n.Nodes[0]
	n.Routers[1].Neighbor("cp1").BFD = false
	n.StartRouters()
	node.Launch()
	node.AwaitWarning("bfd-down")
	node.AwaitStatus("both routers use the route", func(s status.Status) bool {
		return !slices.ContainsFunc(s.Routing.Sessions, func(s status.Session) bool { return s.Forwarded == nil || !*s.Forwarded })
	})

	table := []string{"Route preferred, by BGP, in use", "198.51.100.33 65000 established", "up 203.0.113.100, in use", "down 203.0.113.100, in use"}
	for shown, wanted := range map[string][]string{
		squeeze(node.CLI("status").Stdout): table,
		squeeze(node.CLI("doctor").Stdout): append(table, "bfd-down"),
		node.Metrics(): {
			`cpvip_route_state{state="preferred"} 1`, "cpvip_route_in_use 1", `cpvip_bgp_session_up{router="198.51.100.34"} 1`,
			`cpvip_bgp_announced_routes{router="198.51.100.34"} 1`, `cpvip_bfd_session_up{router="198.51.100.33"} 1`, `cpvip_bfd_session_up{router="198.51.100.34"} 0`,
		},
	} {
		for _, phrase := range wanted {
			if !strings.Contains(shown, phrase) {
				t.Errorf("%q is not in:\n%s", phrase, shown)
			}
		}
	}

	tab := browser.Open(t, func(cmd *exec.Cmd) error { return node.Do(cmd.Start) })
	tab.Visit("http://127.0.0.1:7641")
	for _, phrase := range []string{"198.51.100.34", "AS 65000, from AS 65001", "established", "in use", "203.0.113.100"} {
		tab.Await(fmt.Sprintf("document.querySelector('.routing')?.innerText.includes(%q)", phrase))
	}
	n.Routers[0].Neighbor("cp1").AS++
	n.Routers[0].Reload()
	tab.Await("document.querySelector('.routing').innerText.includes('expects another AS')")
	if len(tab.Complaints) > 0 {
		t.Errorf("the browser complains: %s", tab.Complaints)
	}
}

func TestAVIPInARacksSubnetIsNamed(t *testing.T) {
	t.Parallel()
	n := racks.New(t, racks.Options{Nodes: 1, Routers: onlyBIRD, VIPs: []netip.Addr{racks.VIP, netip.MustParseAddr("198.51.100.62")}})
	node := n.Nodes[0]
	n.StartRouters()
	const phrase = "198.51.100.62 is in 198.51.100.32/27, the subnet of eth0"
	if report := examine(t, node); !hasFinding(report, "vip-in-subnet", phrase) || hasFinding(report, "vip-in-subnet", racks.VIP.String()) {
		t.Errorf("before the daemon runs, doctor finds %+v", report.Findings)
	}
	node.Launch()
	node.AwaitWarning("vip-in-subnet")
	requireNamed(t, node, "vip-in-subnet", phrase)
}

func TestAStandbyThatItsRouterPrefersSaysSo(t *testing.T) {
	slow(t)
	t.Parallel()
	n := racks.Start(t, racks.Options{Nodes: 2, Leaves: true})
	n.Leaves[1].Neighbor("r1").Reject = true
	n.Leaves[1].Reload()
	n.Nodes[1].AwaitWarning("route-not-preferred")
	if s := n.Nodes[0].Status(); s.Role != status.RoleHolder {
		t.Errorf("cp1 is a %s", s.Role)
	}
}

func TestANodeWithoutARouterOrAFamilySaysSo(t *testing.T) {
	t.Parallel()
	n := racks.New(t, racks.Options{Nodes: 1, Routers: onlyBIRD, VIPs: dualStack})
	node := n.Nodes[0]
	forNode := func(name string) {
		node.WriteConfig(strings.Replace(n.Config, fmt.Sprintf("nodes: [%q]", node.IP), "nodes: "+name, 1))
	}
	node.RemoveAddress(netip.MustParseAddr("2001:db8:1::11"))
	n.StartRouters()
	forNode("cp9")
	node.Launch()
	node.AwaitWarning("bgp-no-router")
	forNode("cp1")
	node.MustCLI("reload")
	lab.RequirePhrases(t, node.AwaitWarning("bgp-family-missing"), racks.VIP6.String())
	awaitPaths(t, n.Routers[0], racks.VIP, []string{"[cp1 "})
}
