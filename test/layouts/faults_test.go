package layouts

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// separateGossip has the VIP on an interface that carries nothing else, so that gossip says nothing about it.
var separateGossip = map[string]layout{
	"no address": {NoAddress: true, Management: true, VIPBits: 24, NameInterface: true, Default: viaManagement},
}

// staysServed also gives the standbys time to probe the holder.
func (s *site) staysServed() {
	s.t.Helper()
	lab.Consistently(s.t, checkTime, "the client is served", func() bool {
		time.Sleep(200 * time.Millisecond)
		return s.Try(s.near, s.Endpoint()) == nil
	})
}

func TestVIPLeavesADeadSwitchPortWhileGossipWorks(t *testing.T) {
	inBothFamilies(t, separateGossip, func(t *testing.T, l layout) {
		s := l.build(t, 3)
		holder := s.start()
		s.staysServed()
		s.nics[holder.Host][0].Detach()
		s.AwaitServingAt(s.near, s.Endpoint())
		s.nics[holder.Host][0].Attach()
		lab.Eventually(t, "one node holds the VIP", func() bool { return s.holds(holder) != s.holds(s.Nodes[1]) && !s.holds(s.Nodes[2]) })
		s.AwaitServingAt(s.near, s.Endpoint())
	})
}

func TestStandbysDeadSwitchPortDisturbsNoClient(t *testing.T) {
	inBothFamilies(t, separateGossip, func(t *testing.T, l layout) {
		s := l.build(t, 3)
		s.start()
		s.staysServed()
		s.nics[s.Nodes[1].Host][0].Detach()
		s.staysServed()
		s.staysServed()
	})
}

func TestCleanupLeavesAHiddenCopyWhenPeersAreNames(t *testing.T) {
	t.Parallel()
	s := layout{IPVS: true, ARPIgnore: 1, Twin: twinFirst}.build(t, 1)
	node := s.Nodes[0]
	before := s.networkOf(node)
	node.WriteConfig(fmt.Sprintf("vip: %s\npeers: [one.example]\nsecret: %s", s.vip(), rig.Secret))
	node.MustCLI("cleanup", "--force")
	s.awaitNetwork(node, before)
}

func TestRuleForOneDestinationDoesNotHideTheNext(t *testing.T) {
	inBothFamilies(t, map[string]layout{"two rules": {Default: noDefault, Policy: ownRule}}, func(t *testing.T, l layout) {
		s := l.build(t, 1)
		node, other := s.Nodes[0], s.prefix(managementNet, 0, 24)
		s.addRoute(node.Host, other, s.address(nodeNet, routerHost+1), "eth0", policyTable+1)
		rule := s.newRule(s.prefix(nodeNet, 11, 32), policyTable+1, policyPriority/2)
		rule.Dst = network(other)
		lab.Check(t, node.Netlink().RuleAdd(rule))
		before := s.networkOf(node)
		s.start()
		s.AwaitServingAt(s.far, s.Endpoint())
		node.Stop()
		s.awaitNetwork(node, before)
	})
}

func TestVIPStaysOnOneNodeWhileGossipIsCut(t *testing.T) {
	inBothFamilies(t, map[string]layout{
		"no address":   separateGossip["no address"],
		"other subnet": {OtherSubnet: true, VIPBits: 29, NameInterface: true, Management: true, Default: noDefault},
		"kube-ipvs0":   {IPVS: true, ARPIgnore: 1, Management: true},
	}, func(t *testing.T, l layout) {
		s := l.build(t, 2)
		holder, standby := s.start(), s.Nodes[1]
		s.nics[standby.Host][1].Detach()
		// No client has come, so only ARP or NDP shows the standby that the VIP is in use.
		lab.Consistently(t, checkTime, "the VIP stays", func() bool {
			time.Sleep(50 * time.Millisecond)
			return s.holds(holder) && !s.holds(standby)
		})
		s.AwaitServingAt(s.near, s.Endpoint())
		s.unplug(holder)
		s.awaitHolds(standby)
		s.AwaitServingAt(s.near, s.Endpoint())
	})
}

func TestHolderThatLosesOnlyTheMembersNetworkFindsNoDeath(t *testing.T) {
	inBothFamilies(t, separateGossip, func(t *testing.T, l layout) {
		s := l.build(t, 3)
		holder := s.start()
		s.AwaitServingAt(s.near, s.Endpoint())
		s.nics[holder.Host][1].Detach()
		lab.Consistently(t, 2*time.Second, "no host counts as dead", func() bool {
			// The client shows only that the VIP's interface works.
			_ = s.Try(s.near, s.Endpoint())
			return !strings.Contains(holder.Log(), "its host has stopped answering")
		})
	})
}
