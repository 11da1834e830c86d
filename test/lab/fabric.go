package lab

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables/expr"
	"github.com/mdlayher/arp"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

// DropProbes acts as port security does: it loses ARP from 0.0.0.0, and
// neighbour solicitations from ::.
func (l *LAN) DropProbes() (heal func()) {
	l.t.Helper()
	return l.inject(probes(nil)...)
}

// DropSource acts as port security does: it loses the IP packets that a host sends from an address.
func (l *LAN) DropSource(from *Host, source netip.Addr) (heal func()) {
	l.t.Helper()
	return l.inject(slices.Concat(l.between(from, nil), addressIs(source, 0)))
}

// PassOnlySYNs acts as a stateful filter on a host's port does when it never sees the
// answers: of the TCP segments that the host sends to an address, only the first passes.
func (l *LAN) PassOnlySYNs(from *Host, to netip.Addr) (heal func()) {
	l.t.Helper()
	const flagsField, syn = 13, 0x02
	return l.inject(slices.Concat(l.between(from, nil), addressIs(to, 1), metaIs(expr.MetaKeyL4PROTO, []byte{unix.IPPROTO_TCP}), []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: flagsField, Len: 1},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: []byte{syn}},
	}))
}

// addressIs matches a packet's first address, which is the source, or its second.
func addressIs(address netip.Addr, index uint32) []expr.Any {
	var kind uint16 = unix.ETH_P_IPV6
	offset := 8 + 16*index
	if address.Is4() {
		kind, offset = unix.ETH_P_IP, 12+4*index
	}
	return slices.Concat(bytesAre(expr.PayloadBaseLLHeader, 12, etherType(kind)), bytesAre(expr.PayloadBaseLLHeader, ethernetHeader+offset, address.AsSlice()))
}

// probes describes the probes of both families that also meet a condition.
func probes(condition []expr.Any) [][]expr.Any {
	at := func(offset uint32, value ...byte) []expr.Any {
		return bytesAre(expr.PayloadBaseLLHeader, offset, value)
	}
	return [][]expr.Any{
		slices.Concat(condition, at(12, etherType(unix.ETH_P_ARP)...), at(ethernetHeader+14, net.IPv4zero.To4()...)),
		slices.Concat(condition, at(12, etherType(unix.ETH_P_IPV6)...), at(ethernetHeader+8, net.IPv6unspecified...),
			at(ethernetHeader+6, unix.IPPROTO_ICMPV6), at(ethernetHeader+ipv6Header, byte(ipv6.ICMPTypeNeighborSolicitation))),
	}
}

// Proxying is how a fabric answers for an address.
type Proxying int

const (
	// InPlace keeps probes from the hosts, so that only the fabric answers them.
	InPlace Proxying = iota
	// Beside also passes them on, so that a live owner answers too.
	Beside
)

// AnswerFor acts as OVN or EVPN does: it answers ARP and NDP for the addresses
// in the name of the host that last announced each, alive or not.
func (l *LAN) AnswerFor(proxying Proxying, addresses ...netip.Addr) {
	l.t.Helper()
	fabric := l.Host("fabric")
	// Its frames carry the owner's MAC address, which the switch must not learn on this port.
	must(l.t, l.ns.netlink.LinkSetLearning(l.ns.link(fabric.port), false), "turn off learning")
	if proxying == InPlace {
		l.inject(probes([]expr.Any{
			&expr.Meta{Key: expr.MetaKeyOIFNAME, Register: 1},
			&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: []byte(fabric.port + "\x00")},
		})...)
	}
	// The first frame opens the socket, which must outlive the tap that uses it.
	fabric.Send(slices.Concat(fabric.MAC, fabric.MAC, etherType(unix.ETH_P_LOOPBACK)))
	p := proxy{t: l.t, owners: map[netip.Addr]net.HardwareAddr{}, addresses: addresses}
	fabric.Tap(func(f Frame) bool {
		if f.Sent {
			return false
		}
		if answer := p.answer(f); answer != nil {
			fabric.Send(answer)
		}
		return false
	})
}

// proxy learns who owns its addresses, and answers for them.
type proxy struct {
	t         TB
	addresses []netip.Addr
	owners    map[netip.Addr]net.HardwareAddr
}

func (p proxy) answer(f Frame) []byte {
	sender := net.HardwareAddr(slices.Clone(f.Data[6:12]))
	if request := f.ARP(); request != nil {
		return p.answerARP(sender, request)
	}
	if packet := f.IP(); packet != nil && packet.Protocol == unix.IPPROTO_ICMPV6 && len(packet.Payload) >= 24 {
		return p.answerNDP(sender, packet)
	}
	return nil
}

func (p proxy) answerARP(sender net.HardwareAddr, request *arp.Packet) []byte {
	if slices.Contains(p.addresses, request.SenderIP) {
		p.owners[request.SenderIP] = sender
		return nil
	}
	owner := p.owners[request.TargetIP]
	if owner == nil || request.Operation != arp.OperationRequest {
		return nil
	}
	reply, err := arp.NewPacket(arp.OperationReply, owner, request.TargetIP, sender, request.SenderIP)
	must(p.t, err, "make an ARP reply")
	payload, err := reply.MarshalBinary()
	must(p.t, err, "encode an ARP reply")
	return slices.Concat(sender, owner, etherType(unix.ETH_P_ARP), payload)
}

func (p proxy) answerNDP(sender net.HardwareAddr, packet *Packet) []byte {
	const solicited, targetMACOption, hopLimit = 0x40, 2, 255
	kind, target := ipv6.ICMPType(packet.Payload[0]), netip.AddrFrom16([16]byte(packet.Payload[8:]))
	if kind == ipv6.ICMPTypeNeighborAdvertisement && slices.Contains(p.addresses, target) {
		p.owners[target] = sender
	}
	owner := p.owners[target]
	if owner == nil || kind != ipv6.ICMPTypeNeighborSolicitation {
		return nil
	}
	to, flags := packet.From, byte(solicited)
	if to.IsUnspecified() {
		to, flags = netip.IPv6LinkLocalAllNodes(), 0
	}
	message := icmp.Message{Type: ipv6.ICMPTypeNeighborAdvertisement, Body: &icmp.RawBody{
		Data: slices.Concat([]byte{flags, 0, 0, 0}, target.AsSlice(), []byte{targetMACOption, 1}, owner),
	}}
	body, err := message.Marshal(icmp.IPv6PseudoHeader(target.AsSlice(), to.AsSlice()))
	must(p.t, err, "encode a neighbour advertisement")
	header := []byte{ipv6.Version << 4, 0, 0, 0, 0, byte(len(body)), unix.IPPROTO_ICMPV6, hopLimit}
	return slices.Concat(sender, owner, etherType(unix.ETH_P_IPV6), header, target.AsSlice(), to.AsSlice(), body)
}

func etherType(number uint16) []byte { return binary.BigEndian.AppendUint16(nil, number) }
