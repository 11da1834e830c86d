package failover

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/arp"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

var secondVIP = netip.MustParseAddr("192.0.2.101")

func TestAddressInUseIsNotTaken(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		used, prefix string
		onNode       bool
	}{
		"by another machine":           {used: "192.0.2.100"},
		"only the second VIP":          {used: "192.0.2.101"},
		"only the IPv6 VIP":            {used: "2001:db8::100"},
		"by another program on a node": {used: "192.0.2.100", prefix: "/32", onNode: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := rig.New(t, rig.Options{VIPs: []netip.Addr{rig.VIP, secondVIP, rig.VIP6}})
			used, user := netip.MustParseAddr(test.used), c.LAN.Host("printer", "192.0.2.60", "2001:db8::60")
			if test.onNode {
				user = c.Nodes[1].Host
			}
			user.AddAddress(test.used + test.prefix)
			for _, node := range c.Nodes {
				node.Launch()
			}
			for _, node := range c.Nodes {
				lab.RequirePhrases(t, rig.Warning(awaitRole(node, status.RoleBlocked), "address-in-use"), user.MAC.String(), test.used)
			}
			lab.Consistently(t, aWhile, "no daemon takes a VIP, or touches the other's copy", func() bool {
				address, _ := user.Address(used)
				return address.Flags&unix.IFA_F_PERMANENT != 0 && !strings.Contains(c.Nodes[0].Log()+c.Nodes[1].Log()+c.Nodes[2].Log(), "took the VIP")
			})
			user.RemoveAddress(used)
			c.AwaitHolder()
			c.AwaitSettled()
			c.AwaitServing()
		})
	}
}

func arpFrame(t *testing.T, from *lab.Host, to net.HardwareAddr, operation arp.Operation, senderMAC net.HardwareAddr, target netip.Addr) []byte {
	packet, err := arp.NewPacket(operation, senderMAC, rig.VIP, to, target)
	lab.Check(t, err)
	payload, err := packet.MarshalBinary()
	lab.Check(t, err)
	return slices.Concat(to, from.MAC, []byte{0x08, 0x06}, payload)
}

func TestHolderLetsGoOfAnAddressThatAnotherWillNotYield(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{})
	c.AwaitServing()
	// It would lose the tie-break, but like keepalived knows of none.
	stubborn := c.LAN.Host("stubborn", "192.0.2.60")
	stubborn.MAC = net.HardwareAddr{0xfe, 0xff, 0xff, 0xff, 0xff, 0xff}
	lab.Check(t, stubborn.Netlink().LinkSetHardwareAddr(stubborn.Link(), stubborn.MAC))
	holder := c.AwaitHolder()
	stubborn.AddAddress("192.0.2.100/32")
	stubborn.Send(arpFrame(t, stubborn, net.HardwareAddr{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, arp.OperationRequest, stubborn.MAC, rig.VIP))
	for _, node := range c.Nodes {
		awaitRole(node, status.RoleBlocked)
	}
	holder.Daemon.AwaitOutput("does not yield")
	if holders := c.Holders(); len(holders) > 0 {
		t.Errorf("%s has the VIP", holders[0].Name)
	}
}

// dropARP has a node's interface lose, on one hook, the ARP frames with a sender address.
func dropARP(t *testing.T, node *rig.Node, hook *nftables.ChainHook, sender netip.Addr) {
	conn, err := nftables.New(nftables.WithNetNSFd(int(node.Namespace())))
	lab.Check(t, err)
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyNetdev, Name: "fault"})
	chain := conn.AddChain(&nftables.Chain{
		Table: table, Name: "arp", Type: nftables.ChainTypeFilter, Hooknum: hook, Priority: nftables.ChainPriorityFilter, Device: node.Interface,
	})
	conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseLLHeader, Offset: 12, Len: 2}, &expr.Cmp{Register: 1, Data: []byte{0x08, 0x06}},
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseLLHeader, Offset: 28, Len: 4}, &expr.Cmp{Register: 1, Data: sender.AsSlice()},
		&expr.Verdict{Kind: expr.VerdictDrop},
	}})
	lab.Check(t, conn.Flush())
}

// answerForTheHolder acts as OVN or EVPN does: probes never reach a node, and
// are answered with the hardware address that last announced.
func answerForTheHolder(t *testing.T, c *rig.Cluster) {
	fabric := c.LAN.Host("fabric", "192.0.2.1")
	for _, node := range c.Nodes {
		dropARP(t, node, nftables.ChainHookIngress, netip.IPv4Unspecified())
	}
	var learnt net.HardwareAddr
	fabric.Tap(func(f lab.Frame) bool {
		switch p := f.ARP(); {
		case p == nil || f.Sent:
		case p.SenderIP == rig.VIP:
			learnt = p.SenderHardwareAddr
		case p.SenderIP.IsUnspecified() && learnt != nil:
			fabric.Send(arpFrame(t, fabric, p.SenderHardwareAddr, arp.OperationReply, learnt, p.SenderIP))
		}
		return false
	})
}

func TestNetworkThatAnswersForDeadHosts(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	answerForTheHolder(t, c)
	c.Start()
	for _, node := range c.Nodes {
		lab.RequirePhrases(t, node.AwaitWarning("proxy-arp"), "conflictCheck: tcp")
	}
	for _, node := range c.Nodes {
		node.WriteConfig(c.Config + "conflictCheck: tcp\n")
		node.MustCLI("reload")
	}
	holder := c.AwaitHolder()
	holder.AwaitStatus("the warning has gone", func(s status.Status) bool { return len(s.Warnings) == 0 })
	c.ForbidTwoHolders()
	holder.PowerOff()
	keepsVIP(t, c, c.AwaitHolder(holder))
}

func TestNetworkThatDropsProbesIsWarnedOf(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 2})
	for _, node := range c.Nodes {
		dropARP(t, node, nftables.ChainHookIngress, netip.IPv4Unspecified())
	}
	c.Nodes[0].MustCLI("handover") // a new holder is tested at once
	lab.RequirePhrases(t, c.AwaitHolder().AwaitWarning("probes-dropped"), "conflictCheck: tcp")
}

func TestVIPAddedByARollingRestartIsProbedFor(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 2})
	printer, holder := c.LAN.Host("printer", secondVIP.String()), c.AwaitHolder()
	updated := c.Others(holder)[0]
	updated.Stop()
	updated.WriteConfig(strings.Replace(c.Config, `"192.0.2.100"`, "192.0.2.100, 192.0.2.101", 1))
	updated.Start()
	c.AwaitSettled()
	holder.Stop()
	lab.RequirePhrases(t, updated.AwaitWarning("address-in-use"), printer.MAC.String())
	if strings.Contains(updated.Log(), updated.Name+" took the VIP") {
		t.Error("it took an address that is in use")
	}
}

func TestHolderThatCannotAnnounceHandsOver(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 2})
	mute, sound := c.Nodes[0], c.Nodes[1]
	dropARP(t, mute, nftables.ChainHookEgress, rig.VIP)
	sound.Start()
	c.AwaitHolder()
	mute.Start()
	c.AwaitSettled()
	mute.CLI("handover", mute.Name)
	lab.RequirePhrases(t, mute.AwaitWarning("holder-fault"), "cannot announce")
	sound.AwaitStatus("it has the VIP back", func(s status.Status) bool {
		return s.Role == status.RoleHolder && s.HolderReason == mute.Name+" cannot announce it"
	})
	keepsVIP(t, c, sound)
}

func TestNodeThatCannotAddTheAddressRetriesAndGivesWay(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 2, VIPs: []netip.Addr{rig.VIP, rig.VIP6}, Extra: "interface: eth0"})
	broken, sound := c.Nodes[0], c.Nodes[1]
	broken.Sysctl("net/ipv6/conf/eth0/disable_ipv6", "1")
	broken.Start()
	lab.RequirePhrases(t, broken.AwaitWarning("holder-fault"), "add 2001:db8::100")
	broken.Daemon.AwaitOutput("cannot hold the VIP")
	sound.Start()
	keepsVIP(t, c, c.AwaitHolder(broken))

	sound.PowerOff()
	broken.Sysctl("net/ipv6/conf/eth0/disable_ipv6", "0")
	c.AwaitHolder(sound)
	c.AwaitServing()
}
