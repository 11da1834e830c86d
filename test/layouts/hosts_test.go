package layouts

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// checkTime is long enough for the standbys' VIP checks to begin, fail, and move the VIP.
const checkTime = 5 * time.Second

// inBothFamilies runs a test on each layout in IPv4, and in IPv6 unless it is about sysctls that only IPv4 has.
func inBothFamilies(t *testing.T, layouts map[string]layout, test func(*testing.T, layout)) {
	t.Parallel()
	run := func(name string, l layout) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, l)
		})
	}
	for name, l := range layouts {
		run(name+", IPv4", l)
		if l.IPv6 = true; l.RPFilter+l.ARPAnnounce == 0 && l.ARPIgnore < 2 {
			run(name+", IPv6", l)
		}
	}
}

// start gives the first node the VIP, and waits until all are healthy.
func (s *site) start() (holder *rig.Node) {
	s.t.Helper()
	holder = s.Nodes[0]
	holder.Start()
	s.awaitHolds(holder)
	for _, node := range s.Others(holder) {
		node.Launch()
	}
	s.AwaitHealthy()
	return holder
}

func (s *site) awaitHolds(node *rig.Node) {
	s.t.Helper()
	node.AwaitStatus("it has the VIP on "+s.vipInterface(), func(status.Status) bool { return s.holds(node) })
}

// clients leaves out the one behind the router where no route on the nodes leads there.
func (s *site) clients() []*lab.Host {
	if s.Default == "" || s.Policy != "" {
		return []*lab.Host{s.near, s.far}
	}
	return []*lab.Host{s.near}
}

func diagnose(t lab.TB, node *rig.Node) []diag.Finding {
	t.Helper()
	var report struct{ Findings []diag.Finding }
	result := node.CLI("doctor", "-o", "json")
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatalf("doctor on %s: %v\n%s%s", node.Name, err, result.Stdout, result.Stderr)
	}
	// These are about the lab's files and limits.
	return slices.DeleteFunc(report.Findings, func(f diag.Finding) bool {
		return f.Code == diag.SecretReadable.Code || f.Code == diag.LowDescriptorLimit.Code || f.Code == diag.RivalRunning.Code
	})
}

// servesThroughFailovers takes a layout through a quiet time, a planned stop and a host's death.
func servesThroughFailovers(t *testing.T, l layout) {
	s := l.build(t, 3)
	var before [][]string
	for _, node := range s.Nodes {
		before = append(before, s.networkOf(node))
	}
	first, second, third := s.start(), s.Nodes[1], s.Nodes[2]
	// No client has come yet, so nothing would outweigh a standby's failed check.
	if l.RouterDropsNodes || l.NoAddress {
		lab.Consistently(t, checkTime, "the VIP stays, and no node says down", func() bool {
			time.Sleep(200 * time.Millisecond)
			return s.holds(first) && !s.holds(second) && !s.holds(third) && second.Status().Health() != status.Down
		})
	}
	s.AwaitHealthy()
	for _, node := range []*rig.Node{first, second} {
		if warnings := node.Status().Warnings; slices.ContainsFunc(warnings, func(w status.Warning) bool { return w.Code != diag.DirectFallback.Code }) {
			t.Errorf("%s warns: %+v", node.Name, warnings)
		}
		for _, finding := range diagnose(t, node) {
			if finding.Severity != diag.Note && finding.Code != diag.DirectFallback.Code {
				t.Errorf("doctor on %s: %+v", node.Name, finding)
			}
		}
	}
	s.awaitNetwork(second, before[1])
	second.API.Reissue(s.CA, 0, second.IP.String(), s.vip().String())
	from, err := s.Get(first.Host, second.APIAddress()+"/from")
	if source, _ := netip.ParseAddrPort(from); !source.IsValid() || source.Addr() == s.vip() {
		t.Errorf("the holder reaches its peer from %q: %v", from, err)
	}

	moveUnderIdleClients := func(to *rig.Node, move func()) {
		t.Helper()
		var watches []*rig.Watch
		for _, client := range s.clients() {
			s.AwaitServingAt(client, s.Endpoint())
		}
		to.AwaitStatus("its list of clients is empty", func(now status.Status) bool { return now.ClientsToWake == 0 })
		// A list that is a moment old may count the requests above. With three rounds, it has at least the first.
		for _, client := range slices.Repeat(s.clients(), 3) {
			watches = append(watches, s.OpenWatch(client, s.Endpoint()))
		}
		if rig.Direct {
			time.Sleep(500 * time.Millisecond) // the lists follow, and only some of the clients count
		} else {
			to.AwaitStatus("it knows the holder's clients", func(now status.Status) bool { return now.ClientsToWake == len(watches) })
		}
		for _, node := range s.Nodes {
			if strings.Contains(node.Log(), "got no direct answer") {
				t.Errorf("%s sent a client on a path that does not work", node.Name)
			}
		}
		move()
		s.awaitHolds(to)
		for i, client := range s.clients() {
			lab.Eventually(t, "the idle client "+client.Name+" is reset, or else goes on directly", func() bool {
				if rig.Direct {
					s.Nodes[slices.IndexFunc(s.Nodes, func(n *rig.Node) bool { return n.Name == watches[i].Backend })].API.Emit("event")
				}
				return !watches[i].Open() || rig.Direct && len(watches[i].Lines) > 2
			})
			s.AwaitServingAt(client, s.Endpoint())
		}
		for _, watch := range watches {
			watch.Close()
		}
	}
	moveUnderIdleClients(second, first.Stop)
	s.awaitNetwork(first, before[0])
	moveUnderIdleClients(third, func() { s.unplug(second); second.Kill() })
	if l.Policy != "" {
		second.MustCLI("cleanup") // the kernel removes routes with the address, but not rules
	}
	s.awaitNetwork(second, before[1])
}

func TestVIPInAnotherSubnet(t *testing.T) {
	inBothFamilies(t, map[string]layout{
		"no default route":              {OtherSubnet: true, VIPBits: 29, NameInterface: true, Default: noDefault},
		"a router that drops the nodes": {OtherSubnet: true, VIPBits: 29, NameInterface: true, RouterDropsNodes: true},
		"strict ARP":                    {OtherSubnet: true, VIPBits: 29, NameInterface: true, RPFilter: 1, ARPIgnore: 2, ARPAnnounce: 2},
	}, servesThroughFailovers)
}

func TestVIPOnAnInterfaceWithoutAnAddress(t *testing.T) {
	inBothFamilies(t, map[string]layout{
		"gossip on another": {NoAddress: true, Management: true, VIPBits: 24, NameInterface: true, Default: viaManagement},
	}, servesThroughFailovers)
}

func TestPeersChooseBetweenTwoInterfacesInOneSubnet(t *testing.T) {
	inBothFamilies(t, map[string]layout{"the second": {Twin: twinFirst}}, servesThroughFailovers)
}

func TestStrictFilterOnTheSecondOfTwoInterfacesGetsAFixThatWorks(t *testing.T) {
	t.Parallel()
	s := layout{Twin: twinFirst, RPFilter: 1}.build(t, 1)
	node := s.Nodes[0]
	node.Start()
	s.awaitHolds(node)
	lab.RequirePhrases(t, node.AwaitWarning(diag.ReplyRoute.Code), "twin0", "net.ipv4.conf.eth0.rp_filter=2")
	node.Sysctl("net/ipv4/conf/eth0/rp_filter", "2")
	node.AwaitStatus("the warning ends", func(now status.Status) bool { return len(now.Warnings) == 0 })
	for _, client := range s.clients() {
		s.AwaitServingAt(client, s.Endpoint())
	}
}

func TestOnlyARouteSaysWhereTheSubnetIs(t *testing.T) {
	inBothFamilies(t, map[string]layout{
		"single addresses": {OwnBits: 32, OnLinkRoute: true},
	}, servesThroughFailovers)
}

func TestCopyThatAnswersNoARPBlocksNothing(t *testing.T) {
	inBothFamilies(t, map[string]layout{"kube-ipvs0": {IPVS: true, ARPIgnore: 1}}, servesThroughFailovers)
}

func TestRepliesFollowTheNodesOwnRule(t *testing.T) {
	inBothFamilies(t, map[string]layout{
		"no default in the main table": {Policy: ownRule, Default: noDefault},
		"strict reverse path":          {Policy: ownRule, Management: true, Default: viaManagement, RPFilter: 1},
	}, servesThroughFailovers)
}

func TestPeersByNameChooseTheInterface(t *testing.T) {
	t.Parallel()
	s := layout{Twin: twinFirst}.build(t, 1)
	node := s.Nodes[0]
	node.WriteConfig(fmt.Sprintf("vip: %s\npeers: [one.example]\nsecret: %s", s.vip(), rig.Secret))
	node.Start()
	lab.RequirePhrases(t, node.AwaitWarning(diag.AmbiguousInterface.Code), "eth0 192.0.2.11/24", "twin0 192.0.2.21/24", "`peers`", "`interface`")
	node.WriteFile("/etc/hosts", node.IP.String()+" one.example\n")
	s.awaitHolds(node)
	s.AwaitServingAt(s.near, s.Endpoint())
}

func TestCopyThatAnswersARPBlocksUntilItIsHidden(t *testing.T) {
	t.Parallel()
	s := layout{IPVS: true}.build(t, 1)
	node := s.Nodes[0]
	before := s.networkOf(node)
	node.Start()
	lab.RequirePhrases(t, node.AwaitWarning(diag.AddressInUse.Code), "kube-ipvs0", "arp_ignore=1")
	node.Sysctl("net/ipv4/conf/all/arp_ignore", "1")
	s.awaitHolds(node)
	s.AwaitServingAt(s.near, s.Endpoint())
	node.Stop()
	node.MustCLI("cleanup", "--force")
	s.awaitNetwork(node, before)
}

// requireNamed waits until status and doctor both give a cause and its fix.
func requireNamed(t *testing.T, node *rig.Node, phrases ...string) {
	t.Helper()
	lab.RequirePhrases(t, node.AwaitWarning(diag.ReplyRoute.Code), phrases...)
	findings := slices.DeleteFunc(diagnose(t, node), func(f diag.Finding) bool { return f.Code != diag.ReplyRoute.Code || f.Severity == diag.Note })
	if len(findings) != 1 {
		t.Fatalf("doctor has %+v", findings)
	}
	lab.RequirePhrases(t, findings[0].Message(), phrases...)
}

func awaitNoWarning(node *rig.Node) {
	node.AwaitStatus("the warning has gone", func(s status.Status) bool { return rig.Warning(s, diag.ReplyRoute.Code) == "" })
}

func TestRuleThatDivertsTheVIPIsNamedAndLeftAlone(t *testing.T) {
	inBothFamilies(t, map[string]layout{"to a dead end": {Policy: vipRule, Management: true, Default: viaManagement}}, func(t *testing.T, l layout) {
		s := l.build(t, 1)
		node := s.start()
		requireNamed(t, node, fmt.Sprintf("rule 50 (from %s lookup 1001)", s.vip()), "leave by mgmt0", fmt.Sprintf("rule add from %s lookup 1000 priority 49", s.vip()))
		if s.Try(s.far, s.Endpoint()) == nil {
			t.Error("the rule does no harm")
		}
		lab.Check(t, node.Netlink().RuleAdd(s.newRule(netip.PrefixFrom(s.vip(), s.vip().BitLen()), 1000, 49)))
		s.AwaitServingAt(s.far, s.Endpoint())
		awaitNoWarning(node)
		node.Stop()
		node.MustCLI("cleanup")
		if rules := strings.Count(strings.Join(s.networkOf(node), "\n"), "from "+s.vip().String()+"/"); rules != 2 {
			t.Errorf("%d of the administrator's 2 rules for the VIP are left", rules)
		}
	})
}

func TestStrictReversePathIsNamed(t *testing.T) {
	t.Parallel()
	s := layout{Management: true, Default: viaManagement, ManagementRouted: true, RPFilter: 1}.build(t, 1)
	node := s.start()
	requireNamed(t, node, "rp_filter=1", "leave by mgmt0", "sysctl -w net.ipv4.conf.eth0.rp_filter=2")
	node.Sysctl("net/ipv4/conf/eth0/rp_filter", "2")
	s.AwaitServingAt(s.far, s.Endpoint())
	awaitNoWarning(node)
}

func TestMissingPrefixIsNamed(t *testing.T) {
	t.Parallel()
	s := layout{NoAddress: true, Management: true, NameInterface: true, Default: noDefault}.build(t, 1)
	requireNamed(t, s.start(), "eth0 has no route to the subnet of 192.0.2.4", "vip: 192.0.2.4/24")
}

func TestRoutingIsRestoredAndRemovedWithoutCleanup(t *testing.T) {
	inBothFamilies(t, map[string]layout{
		"a route and rules": {OtherSubnet: true, VIPBits: 29, NameInterface: true, Policy: ownRule, Default: noDefault},
	}, func(t *testing.T, l layout) {
		s := l.build(t, 1)
		node := s.Nodes[0]
		// Somebody else's route to the same subnet.
		s.addRoute(node.Host, s.prefix(otherNet, 0, 29), s.address(nodeNet, routerHost), "eth0", policyTable+1)
		before := s.networkOf(node)
		s.start()
		s.AwaitServingAt(s.far, s.Endpoint())
		holding := s.networkOf(node)

		// As systemd-networkd does with what it did not add.
		rules, err := node.Netlink().RuleList(0)
		lab.Check(t, err)
		routes, err := node.Netlink().RouteList(nil, 0)
		lab.Check(t, err)
		for _, rule := range rules {
			if rule.IifName == "lo" && rule.SuppressPrefixlen == 0 {
				lab.Check(t, node.Netlink().RuleDel(&rule))
			}
		}
		for _, route := range routes {
			if route.Dst.Contains(s.vip().AsSlice()) {
				lab.Check(t, node.Netlink().RouteDel(&route))
			}
		}
		s.awaitNetwork(node, holding)

		// The next daemon removes a killed one's rules, even if it never holds the VIP.
		node.Kill()
		lab.Eventually(t, "the lease ends", func() bool { return !s.holds(node) })
		s.near.AddAddress(s.vip().String())
		node.Start()
		s.awaitNetwork(node, before)
	})
}

func TestRoutesOfAnInterfaceWithoutAnAddressSurviveTheVIP(t *testing.T) {
	t.Parallel()
	s := layout{NoAddress: true, Management: true, OnLinkRoute: true}.build(t, 1)
	node := s.Nodes[0]
	before := s.networkOf(node)
	s.start()
	s.AwaitServingAt(s.far, s.Endpoint())
	node.Stop()
	s.awaitNetwork(node, before)
}

func TestRuleForOneDestinationIsFollowedOnlyThere(t *testing.T) {
	t.Parallel()
	s := layout{Default: noDefault}.build(t, 1)
	node, remote, router := s.Nodes[0], s.prefix(remoteNet, 0, 24), s.address(nodeNet, routerHost)
	s.addRoute(node.Host, remote, router, "eth0", policyTable)
	s.addRoute(node.Host, s.everywhere(), router, "eth0", policyTable)
	rule := s.newRule(s.prefix(nodeNet, 11, 32), policyTable, policyPriority)
	rule.Dst = network(remote)
	lab.Check(t, node.Netlink().RuleAdd(rule))
	s.start()
	s.AwaitServingAt(s.far, s.Endpoint())
	if listed := strings.Join(s.networkOf(node), "\n"); strings.Contains(listed, "from 192.0.2.4/32 to all") {
		t.Errorf("all of the VIP's replies use the table:\n%s", listed)
	}
}

func TestPodOnTheHolderIsServedUnderPolicyRouting(t *testing.T) {
	t.Parallel()
	s := layout{Policy: ownRule, Default: noDefault}.build(t, 1)
	node, bridge := s.Nodes[0], lab.New(t)
	node.Connect(bridge, "cni0", "10.244.0.1/24")
	pod := bridge.Host("pod", "10.244.0.2/24")
	s.addRoute(pod, s.everywhere(), netip.MustParseAddr("10.244.0.1"), "eth0", 0)
	s.start()
	s.AwaitServingAt(s.far, s.Endpoint())
	s.AwaitServingAt(pod, s.Endpoint())
}

func TestBridgeIsUsedInPlaceOfItsPort(t *testing.T) {
	t.Parallel()
	s := layout{Device: bridge}.build(t, 1)
	s.Nodes[0].WriteConfig(s.Config + "interface: eth0")
	s.start()
	s.AwaitServingAt(s.near, s.Endpoint())
}
