package netif

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/diag"
)

// Loopback is where the VIPs go on a routed network.
const Loopback = "lo"

// describeRouted fills in the state for a routed network. It needs no list of routes, which may be very long there.
func (host inventory) describeRouted(found *State) {
	found.Places, found.Problem = host.routedPlaces()
	for _, a := range host.vips {
		// As on a LAN, kube-proxy's copy on kube-ipvs0 attracts no client.
		hidden := !a.leased && host.links[a.index].Name != cmp.Or(host.Interface, Loopback) && !host.links[a.index].usesARP()
		found.Copies = append(found.Copies, Copy{Prefix: a.prefix, Place: host.place(a.index), Leased: a.leased, Hidden: hidden})
	}
	for _, vip := range host.Addresses {
		if i := slices.IndexFunc(host.own, func(a address) bool { return a.prefix.Contains(vip) && host.links[a.index].usesARP() }); i >= 0 {
			own := host.own[i]
			found.Findings = append(found.Findings, diag.VIPInSubnet.New("%s is in %s, the subnet of %s, where no node answers for it", vip, own.prefix.Masked(), host.links[own.index].Name))
		}
	}
}

func (host inventory) routedPlaces() (places []Place, _ error) {
	index, err := host.named(cmp.Or(host.Interface, Loopback))
	if err != nil {
		return nil, err
	}
	if host.links[index].RawFlags&unix.IFF_UP == 0 {
		return nil, fmt.Errorf("%w: %s is down", ErrLinkDown, host.links[index].Name)
	}
	for _, vip := range host.Addresses {
		place := host.place(index)
		place.Lease, place.Inbound = single(vip), host.uplinks(vip)
		if place.Address = host.nodeAddress(vip); !place.Address.IsValid() {
			return nil, diag.ErrorWithFix(fmt.Errorf("%w: this host has no address for gossip yet (it has %s)", ErrNoInterface, host.describe(nil)),
				"Give the host an address, and list it in `peers`.")
		}
		places = append(places, place)
	}
	return places, nil
}

// uplinks returns the interfaces that lead to other hosts, as opposed to this host's pods.
func (host inventory) uplinks(vip netip.Addr) (indexes []int) {
	for _, remote := range slices.Concat([]netip.Addr{remoteSample(vip)}, host.Routers, host.Peers) {
		routes, _ := host.conn.RouteGetWithOptions(remote.AsSlice(), &netlink.RouteGetOptions{FIBMatch: true})
		for _, r := range routes {
			for _, next := range r.MultiPath {
				indexes = append(indexes, next.LinkIndex)
			}
			if r.Type == unix.RTN_UNICAST && r.LinkIndex != 0 {
				indexes = append(indexes, r.LinkIndex)
			}
		}
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

// Companion returns own if it is of the same family as like. Otherwise it returns an address of
// that family on the same interface, or the zero address. It never returns a VIP.
func Companion(own, like netip.Addr) netip.Addr {
	if own.Is4() == like.Is4() {
		return own
	}
	all, _ := retryDump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
	i := slices.IndexFunc(all, func(a netlink.Addr) bool { return addrOf(a.IP) == own })
	if i < 0 {
		return netip.Addr{}
	}
	const unfit = unix.IFA_F_SECONDARY | unix.IFA_F_DEPRECATED | unix.IFA_F_TENTATIVE | unix.IFA_F_DADFAILED
	for _, a := range all {
		if address := addrOf(a.IP); a.LinkIndex == all[i].LinkIndex && address.Is4() == like.Is4() && address.IsGlobalUnicast() && a.Flags&unfit == 0 {
			return address
		}
	}
	return netip.Addr{}
}

// Beside returns an address next to a VIP that this host reaches through a router, or the zero address.
// The route to it stands in for the route to the VIP on a host that has the VIP itself.
func Beside(vip netip.Addr) netip.Addr {
	for _, beside := range []netip.Addr{vip.Next(), vip.Prev()} {
		if hop, err := NextHop(beside); err == nil && hop.Address != beside {
			return beside
		}
	}
	return netip.Addr{}
}
