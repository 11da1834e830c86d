package netif

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/diag"
)

// State is what the kernel reported about the VIPs and their interfaces at one moment.
type State struct {
	// Problem is why the VIPs cannot be held now; nil if they can.
	Problem error
	// Places has an entry for each VIP, unless Problem is that one has no interface.
	Places []Place
	Copies []Copy
	// Findings are the host's settings that may keep some clients from being served.
	Findings []diag.Finding

	// added is the routing that cpvip has added for each VIP, in this process or an earlier one.
	added map[netip.Addr]routing
	// routes counts the host's routes, which is what makes the state costly to read.
	routes int
	// macs are those of every interface, since a second one on the same LAN
	// answers for the host too.
	macs []net.HardwareAddr
}

// Copy is a VIP that is on the host, whoever put it there.
type Copy struct {
	Prefix netip.Prefix
	Place  Place
	// Leased means that its lifetimes are those of our own lease.
	Leased bool
	// Hidden means that it is another program's, and that the host answers no ARP or NDP for it.
	Hidden bool
	// Fix is set if a sysctl would make it Hidden.
	Fix string
}

// Leased counts the VIPs that are on their interfaces under our lease.
func (s State) Leased() (count int) {
	for _, found := range s.Copies {
		if found.Leased && slices.ContainsFunc(s.Places, func(place Place) bool { return place.Index == found.Place.Index }) {
			count++
		}
	}
	return count
}

// Foreign returns a copy that another program put on the host and that the LAN can see, if there is one.
func (s State) Foreign() (_ Copy, exists bool) {
	for _, found := range slices.Backward(s.Copies) {
		if !found.Leased && !found.Hidden {
			return found, true
		}
	}
	return Copy{}, false
}

// HasRouting reports whether the host has a route or a rule that cpvip added for the VIPs.
func (s State) HasRouting() bool { return len(s.added) > 0 }

// IsOwn reports whether one of the host's interfaces has a hardware address.
func (s State) IsOwn(mac net.HardwareAddr) bool {
	return slices.ContainsFunc(s.macs, func(own net.HardwareAddr) bool { return slices.Equal(own, mac) })
}

// ReadState reads the state once, on a socket of its own.
func ReadState(options Options) (State, error) {
	conn, err := Dial()
	if err != nil {
		return State{}, err
	}
	defer conn.Close()
	return conn.ReadState(options, nil)
}

// ReadState keeps each VIP on its current interface while that is still a candidate.
func (c *Conn) ReadState(options Options, current []Place) (State, error) {
	host, err := c.takeInventory(options)
	if err != nil {
		return State{}, err
	}
	found := State{added: host.added, routes: len(host.routes)}
	for _, link := range host.links {
		found.macs = append(found.macs, link.HardwareAddr)
	}
	if options.Routed {
		host.describeRouted(&found)
		return found, nil
	}
	found.Places, found.Problem = host.chooseInterfaces(current)
	for _, a := range host.vips {
		found.Copies = append(found.Copies, host.describeCopy(a, found.Places))
	}
	for i, place := range found.Places {
		found.Places[i].SourceRouted = slices.ContainsFunc(host.own, func(a address) bool { return host.hasRuleFor(a.prefix.Addr()) })
		found.Places[i].HolderOnly = host.whyHolderOnly(place, options.Addresses[i])
		if place.up {
			found.Findings = append(found.Findings, host.checkReplies(place)...)
		} else if found.Problem == nil {
			found.Problem = fmt.Errorf("%w: %s is down or has no carrier", ErrLinkDown, place.Interface)
		}
	}
	return found, nil
}

// describeCopy decides whether the LAN can see another program's copy. kube-proxy in
// IPVS mode keeps one on kube-ipvs0 of every node, and direct-routing servers one on lo.
func (host inventory) describeCopy(a address, places []Place) Copy {
	found := Copy{Prefix: a.prefix, Place: host.place(a.index), Leased: a.leased}
	if a.leased {
		return found
	}
	// Until the VIP's interface is known, it may be any that has its subnet.
	place, link := Place{Inbound: host.candidates(a.prefix.Addr())}, host.links[a.index]
	if places != nil {
		place = places[slices.Index(host.Addresses, a.prefix.Addr())]
	} else if link.usesARP() {
		return found
	}
	if a.index == place.Index || link.usesARP() && link.RawFlags&unix.IFF_UP != 0 {
		return found
	}
	// NDP answers only for an interface's own addresses. ARP answers for the whole host's, unless arp_ignore says otherwise.
	found.Hidden = true
	for _, index := range place.Inbound {
		if name := host.links[index].Name; a.prefix.Addr().Is4() && answersForOtherInterfaces(name, a.scope) {
			found.Hidden = false
			found.Fix = fmt.Sprintf("Keep %s from answering ARP for it: run `sysctl -w net.ipv4.conf.all.arp_ignore=1`, as kube-proxy's strictARP does.", name)
		}
	}
	return found
}

// The values of arp_ignore, other than 0.
const (
	arpOwnInterface = 1
	arpOwnSubnet    = 2
	arpNotHostScope = 3
	arpNever        = 8
)

func answersForOtherInterfaces(iface string, scope int) bool {
	switch ipv4Setting("arp_ignore", iface) {
	case arpOwnInterface, arpOwnSubnet, arpNever:
		return false
	case arpNotHostScope:
		return scope != unix.RT_SCOPE_HOST
	default:
		return true
	}
}
