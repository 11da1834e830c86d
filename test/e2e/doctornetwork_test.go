package e2e

import (
	"encoding/binary"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/arp"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func TestDoctorFindsAVIPThatIsTakenOrHasNoSubnet(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 1, VIPs: []netip.Addr{rig.VIP, rig.VIP6}})
	node := c.Nodes[0]
	printer := c.LAN.Host("printer", "192.0.2.100", "2001:db8::100")
	diagnose(t, node).only("address-in-use").
		has(diag.Failure, "address-in-use", printer.MAC, rig.VIP).has(diag.Failure, "address-in-use", printer.MAC, rig.VIP6)
	node.Start()
	node.AwaitWarning("address-in-use")
	diagnose(t, node).only("address-in-use").has(diag.Failure, "address-in-use", printer.MAC)
	node.Stop()

	printer.Detach()
	node.AddAddress("192.0.2.100/32")
	diagnose(t, node).only("address-in-use").has(diag.Failure, "address-in-use", "eth0 of this host", "cleanup --force")

	node.CutCarrier()
	diagnose(t, node).has(diag.Failure, "link-down", "eth0")
	node.RestoreCarrier()

	node.WriteConfig("vip: 203.0.113.100\nsecret: " + rig.Secret)
	diagnose(t, node).only("no-interface").has(diag.Failure, "no-interface", "203.0.113.100", "eth0 192.0.2.11/24")

	node.Connect(lab.New(t), "eth1", "203.0.113.1")
	node.Connect(lab.New(t), "eth2", "203.0.113.2")
	diagnose(t, node).only("ambiguous-interface").has(diag.Failure, "ambiguous-interface", "eth1", "eth2")
}

func TestDoctorTellsWhatIsWrongWithEachPeer(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 7})
	node := c.Nodes[0]
	c.LAN.Block(node.Host, c.Nodes[1].Host, lab.TCP, 7640)
	c.LAN.Block(node.Host, c.Nodes[2].Host, lab.UDP, 7640)
	c.Nodes[3].WriteConfig(strings.Replace(c.Config, rig.Secret, "another-secret-altogether", 1))
	c.Nodes[4].WriteConfig(c.Config + "failoverTime: 2s")
	for _, peer := range c.Nodes[1:5] {
		peer.Start()
	}
	c.Nodes[5].Detach()
	diagnoseWith(t, node, []string{"--node-name", "cp5"}).has(diag.Failure, "name-clash", "192.0.2.15")

	// The first time, this node's daemon is not running; cp7's never is.
	for _, unstarted := range []diag.Severity{diag.Note, diag.Warning} {
		diagnose(t, node).
			has(diag.Failure, "gossip-blocked", "192.0.2.12", "not on TCP").
			has(diag.Failure, "gossip-blocked", "192.0.2.13", "not on UDP").
			has(diag.Failure, "wrong-secret", "192.0.2.14").
			has(diag.Warning, "config-differs", "cp5").
			has(diag.Failure, "gossip-blocked", "192.0.2.16", "neither TCP nor UDP").
			has(unstarted, "member-missing", "192.0.2.17")
		if !node.Running() {
			node.Start()
		}
	}
}

func TestDoctorFindsAVIPThatIsHeldAndUnreachable(t *testing.T) {
	rig.NeedsRelay(t, "doctor would also report the fallback")
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 2})
	// As port security does, this spares the nodes' own addresses.
	for _, node := range c.Nodes {
		addFirewallRule(t, node.Host, nftables.ChainTypeFilter, nftables.ChainHookPrerouting, append(toVIPPort(rig.Port), &expr.Verdict{Kind: expr.VerdictDrop})...)
	}
	c.AwaitAllUnreachable()
	holder := c.AwaitHolder()
	diagnose(t, c.Others(holder)[0]).only("vip-unreachable", "service-unreachable", "cannot-serve").
		has(diag.Failure, "vip-unreachable", holder.Name, "192.0.2.100:6443", "allowed address pairs")

	t.Log("the holder, which reaches itself, hears of it from its peer")
	holder.FlushRuleset()
	holder.AwaitReadyz(http.StatusOK)
	addFirewallRule(t, holder.Host, nftables.ChainTypeFilter, nftables.ChainHookPrerouting, append(toVIPPort(7640), &expr.Verdict{Kind: expr.VerdictDrop})...)
	holder.AwaitWarning("vip-unreachable")
	diagnose(t, holder).only("vip-unreachable").has(diag.Failure, "vip-unreachable", c.Others(holder)[0].Name)
}

// The VIP may move to a node that serves between two of doctor's connections.
func TestDoctorDoesNotBlameTLSForOneFailedConnection(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 2})
	c.AwaitHealthy()
	holder := c.AwaitHolder()
	const firstCheckPort = 64512
	addFirewallRule(t, holder.Host, nftables.ChainTypeFilter, nftables.ChainHookInput, append(toVIPPort(rig.Port),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Len: 2},
		&expr.Cmp{Op: expr.CmpOpLt, Register: 1, Data: binary.BigEndian.AppendUint16(nil, firstCheckPort)},
		&expr.Limit{Type: expr.LimitTypePkts, Rate: 1, Unit: expr.LimitTimeHour, Burst: 1},
		&expr.Reject{Type: unix.NFT_REJECT_TCP_RST})...)
	diagnose(t, c.Others(holder)[0]).only()
}

func TestDoctorFindsANetworkThatAnswersForTheHolder(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 2, Extra: "conflictCheck: neighbor"})
	holder, standby := c.Nodes[0], c.Nodes[1]
	holder.Start()
	c.AwaitHolder()

	// The client plays the fabric: it answers the probes, which never reach the holder.
	conn := firewallOf(t, holder.Host)
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyNetdev, Name: "fabric"})
	chain := conn.AddChain(&nftables.Chain{Table: table, Name: "in", Type: nftables.ChainTypeFilter,
		Hooknum: nftables.ChainHookIngress, Priority: nftables.ChainPriorityFilter, Device: holder.Interface})
	conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: []expr.Any{
		&expr.Meta{Register: 1, Key: expr.MetaKeyPROTOCOL},
		&expr.Cmp{Register: 1, Data: binary.BigEndian.AppendUint16(nil, unix.ETH_P_ARP)},
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: 14, Len: 4},
		&expr.Cmp{Register: 1, Data: netip.IPv4Unspecified().AsSlice()},
		&expr.Verdict{Kind: expr.VerdictDrop},
	}})
	answer, err := arp.NewPacket(arp.OperationReply, holder.MAC, rig.VIP, standby.MAC, netip.IPv4Unspecified())
	lab.Check(t, errors.Join(err, conn.Flush()))
	payload, _ := answer.MarshalBinary()
	c.Client.Tap(func(f lab.Frame) bool {
		if p := f.ARP(); p != nil && p.Operation == arp.OperationRequest && p.SenderIP.IsUnspecified() {
			c.Client.Send(slices.Concat(standby.MAC, c.Client.MAC, binary.BigEndian.AppendUint16(nil, unix.ETH_P_ARP), payload))
		}
		return false
	})

	standby.Start()
	standby.AwaitWarning("proxy-arp")
	diagnose(t, standby).only("proxy-arp").has(diag.Failure, "proxy-arp", "conflictCheck: neighbor")
}

func TestDoctorFindsARuleThatCapturesTheVIPsPort(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 1})
	node := c.Nodes[0]
	toOwnAPIServer := []expr.Any{
		&expr.Immediate{Register: 1, Data: node.IP.AsSlice()},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1},
	}
	addFirewallRule(t, node.Host, nftables.ChainTypeNAT, nftables.ChainHookPrerouting, append(toVIPPort(8080), toOwnAPIServer...)...)
	diagnose(t, node).only()
	addFirewallRule(t, node.Host, nftables.ChainTypeNAT, nftables.ChainHookPrerouting, append(toVIPPort(rig.Port), toOwnAPIServer...)...)
	diagnose(t, node).only("port-captured").has(diag.Failure, "port-captured", "192.0.2.100:6443", "table ip theirs")
	diagnose(t, node, lab.Without(unix.CAP_SYS_ADMIN)).has(diag.Note, "not-checked", "the NAT rules", "network namespace")

	t.Log("on the holder, a rule that was not read shows by what it does")
	node.FlushRuleset()
	addFirewallRule(t, node.Host, nftables.ChainTypeNAT, nftables.ChainHookOutput, append(toVIPPort(rig.Port), toOwnAPIServer...)...)
	c.Start()
	diagnose(t, node).only("port-captured").has(diag.Failure, "port-captured", "was sent to 192.0.2.11:6443")

	t.Log("and so does one that leads to a program which never answers")
	node.Listen("tcp", ":8080")
	node.FlushRuleset()
	addFirewallRule(t, node.Host, nftables.ChainTypeNAT, nftables.ChainHookOutput, append(toVIPPort(rig.Port),
		&expr.Immediate{Register: 1, Data: binary.BigEndian.AppendUint16(nil, 8080)}, &expr.Redir{RegisterProtoMin: 1})...)
	diagnose(t, node).has(diag.Failure, "port-captured", ":8080").has(diag.Failure, "endpoint-broken", "no TLS handshake")
}

func firewallOf(t *testing.T, host *lab.Host) *nftables.Conn {
	t.Helper()
	conn, err := nftables.New(nftables.WithNetNSFd(int(host.Namespace())))
	lab.Check(t, err)
	return conn
}

func addFirewallRule(t *testing.T, host *lab.Host, kind nftables.ChainType, hook *nftables.ChainHook, rule ...expr.Any) {
	t.Helper()
	conn := firewallOf(t, host)
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "theirs"})
	chain := conn.AddChain(&nftables.Chain{Table: table, Name: "rules", Type: kind, Hooknum: hook, Priority: nftables.ChainPriorityNATDest})
	conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule})
	lab.Check(t, conn.Flush())
}

// toVIPPort is "ip daddr VIP tcp dport PORT".
func toVIPPort(port uint16) []expr.Any {
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: 16, Len: 4},
		&expr.Cmp{Register: 1, Data: rig.VIP.AsSlice()},
		&expr.Meta{Register: 1, Key: expr.MetaKeyL4PROTO},
		&expr.Cmp{Register: 1, Data: []byte{unix.IPPROTO_TCP}},
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
		&expr.Cmp{Register: 1, Data: binary.BigEndian.AppendUint16(nil, port)},
	}
}
