package lab

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// NIC is a host's interface, with the cable and the port at its far end.
type NIC struct {
	Interface string
	MAC       net.HardwareAddr
	// IP is the first address. IP6 is the first IPv6 one, if there is any.
	IP, IP6 netip.Addr

	host     *Host
	prefixes []netip.Prefix
	// lan is nil when the cable leads to another host.
	lan  *LAN
	far  *namespace
	port string

	detached, noCarrier atomic.Bool

	// sender is kept open, since closing a packet socket takes milliseconds.
	senderMu sync.Mutex
	sender   int
}

// Linux handles a veth's carrier change at once only if its two ends have
// different indexes, so ports are numbered far above any host's interfaces.
const firstPortIndex = 10000

var portCount atomic.Int32

// Connect gives the host another interface, on lan; see [LAN.Host].
func (h *Host) Connect(lan *LAN, name string, addresses ...string) *NIC {
	h.t.Helper()
	nic := h.newNIC(lan.ns, name, addresses)
	nic.lan = lan
	nic.Create()
	lan.mu.Lock()
	defer lan.mu.Unlock()
	lan.nics = append(lan.nics, nic)
	return nic
}

func (h *Host) newNIC(far *namespace, name string, addresses []string) *NIC {
	h.t.Helper()
	nic := &NIC{Interface: name, MAC: net.HardwareAddr{0x02, 0, 0, 0, 0, 0}, host: h, far: far}
	rand.Read(nic.MAC[1:])
	nic.port = fmt.Sprintf("port%d", portCount.Add(1))
	for _, address := range addresses {
		prefix := parsePrefix(h.t, address)
		nic.prefixes = append(nic.prefixes, prefix)
		if !nic.IP.IsValid() {
			nic.IP = prefix.Addr()
		}
		if !nic.IP6.IsValid() && prefix.Addr().Is6() {
			nic.IP6 = prefix.Addr()
		}
	}
	if h.NIC == nil {
		h.NIC = nic
	}
	return nic
}

// Prefixes returns the addresses that the interface was made with.
func (n *NIC) Prefixes() []netip.Prefix { return slices.Clone(n.prefixes) }

// Link returns the interface as netlink knows it now.
func (n *NIC) Link() netlink.Link {
	n.host.t.Helper()
	return n.host.ns.link(n.Interface)
}

// AddAddress adds a permanent address; see [LAN.Host] for its form.
func (n *NIC) AddAddress(address string) {
	n.host.t.Helper()
	n.host.ns.addAddress(n.Interface, parsePrefix(n.host.t, address))
}

// RemoveAddress deletes ip, if the host has it, as a network manager might.
func (n *NIC) RemoveAddress(ip netip.Addr) {
	n.host.t.Helper()
	if address, found := n.host.Address(ip); found {
		err := n.host.Netlink().AddrDel(n.Link(), &netlink.Addr{IPNet: address.IPNet})
		if err != nil && n.host.Has(ip) { // Its lifetime may have just run out.
			must(n.host.t, err, "remove "+ip.String())
		}
	}
}

// Remove deletes the interface.
func (n *NIC) Remove() {
	n.host.t.Helper()
	must(n.host.t, n.host.Netlink().LinkDel(n.Link()), "delete "+n.Interface)
}

// Recreate replaces the interface by one with a new index and the same name,
// MAC address and first addresses.
func (n *NIC) Recreate() {
	n.host.t.Helper()
	n.Remove()
	n.Create()
}

// Create makes the interface, as after [NIC.Remove].
func (n *NIC) Create() {
	t, near := n.host.t, n.host.ns
	t.Helper()
	cable := netlink.NewVeth(netlink.NewLinkAttrs())
	cable.Name, cable.Index = n.port, firstPortIndex+int(portCount.Add(1))
	cable.PeerName, cable.PeerHardwareAddr, cable.PeerNamespace = n.Interface, n.MAC, netlink.NsFd(near.handle)
	must(t, n.far.netlink.LinkAdd(cable), "add "+n.Interface)

	// Link-local addresses skip duplicate detection; later ones face it as usual.
	detection := "net/ipv6/conf/" + n.Interface + "/accept_dad"
	near.tune(detection, "0")
	n.far.tune("net/ipv6/conf/"+n.port+"/accept_dad", "0")
	must(t, near.netlink.LinkSetUp(n.Link()), "bring up "+n.Interface)
	n.RestoreCarrier()
	if n.lan != nil {
		n.Attach()
	}
	for _, prefix := range n.prefixes {
		near.addAddress(n.Interface, prefix)
	}
	near.awaitSettled()
	near.tune(detection, "1")
	if n.lan != nil {
		_, subnets := n.lan.members()
		for _, subnet := range subnets {
			subnet.route(n)
		}
	}
}

// addAddress adds an address that needs no duplicate detection.
func (ns *namespace) addAddress(name string, prefix netip.Prefix) {
	ns.t.Helper()
	address := &netlink.Addr{IPNet: ipNet(prefix)}
	if prefix.Addr().Is6() {
		address.Flags = unix.IFA_F_NODAD
	}
	must(ns.t, ns.netlink.AddrReplace(ns.link(name), address), "add "+prefix.String())
}

// awaitSettled waits until no address is tentative.
func (ns *namespace) awaitSettled() {
	ns.t.Helper()
	Eventually(ns.t, "IPv6 addresses become usable", func() bool {
		addresses, err := ns.netlink.AddrList(nil, netlink.FAMILY_V6)
		return err == nil && !slices.ContainsFunc(addresses, func(a netlink.Addr) bool {
			return a.Flags&(unix.IFA_F_TENTATIVE|unix.IFA_F_DADFAILED) == unix.IFA_F_TENTATIVE
		})
	})
}

func parsePrefix(t TB, address string) netip.Prefix {
	t.Helper()
	if prefix, err := netip.ParsePrefix(address); err == nil {
		return prefix
	}
	ip, err := netip.ParseAddr(address)
	must(t, err, "parse an address")
	if ip.Is4() {
		return netip.PrefixFrom(ip, 24)
	}
	return netip.PrefixFrom(ip, 64)
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}
