package netif

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/diag"
)

// State.Problem wraps these.
var (
	ErrNoInterface = errors.New("no interface for the VIP")
	ErrAmbiguous   = errors.New("several interfaces match the VIP")
	ErrLinkDown    = errors.New("the VIP's link is down")
)

// Place is the interface that a VIP goes on, and how it goes there.
type Place struct {
	Interface string
	Index     int
	MAC       net.HardwareAddr
	// Address is the host's own on that interface, in the VIP's subnet if it has one.
	// If the interface has none, it is the address from which the host reaches its peers.
	Address netip.Addr
	// Inbound has the index of each interface by which clients on the LAN may arrive.
	// Linux answers ARP for an address on all of its interfaces, so there can be several.
	Inbound []int
	// Indirect means that this host does not reach the VIP the way a client on the
	// LAN does, so a failed connection from here says nothing about the holder.
	Indirect bool
	// PeersElsewhere means that the nodes gossip on another network, so their silence says nothing about this one.
	PeersElsewhere bool
	// SourceRouted means that a rule routes this host's packets by their source address.
	SourceRouted bool
	// HolderOnly, if not empty, says why only a holder can answer from the VIP here, and how to change that.
	HolderOnly string
	// Lease is the VIP with the prefix length that it is added with.
	Lease netip.Prefix
	// Subnet is set if the interface has no route to the VIP's subnet, so that the holder adds one.
	Subnet netip.Prefix

	up bool
	// hasIPv4 means that the interface has an IPv4 address of its own.
	hasIPv4 bool
	routing routing
}

// NetInterface returns the interface in the form that package net uses.
func (p Place) NetInterface() *net.Interface {
	return &net.Interface{Index: p.Index, Name: p.Interface, HardwareAddr: p.MAC}
}

func (host inventory) chooseInterfaces(current []Place) ([]Place, error) {
	places := make([]Place, len(host.Addresses))
	for i, vip := range host.Addresses {
		var index, currentIndex int
		var err error
		if i < len(current) {
			currentIndex = current[i].Index
		}
		if host.Interface != "" {
			index, err = host.named(host.Interface)
		} else {
			index, err = host.withSubnet(vip, currentIndex)
		}
		if err != nil {
			return nil, err
		}
		place := host.place(index)
		if host.links[index].EncapType != "ether" {
			return nil, diag.ErrorWithFix(fmt.Errorf("%w: %s is not an Ethernet interface, so ARP cannot move an address on it", ErrNoInterface, place.Interface),
				"Set `interface` to one that is on the nodes' LAN.")
		}
		if place.Address = cmp.Or(host.ownAddress(index, vip), host.nodeAddress(vip)); !place.Address.IsValid() {
			return nil, diag.ErrorWithFix(fmt.Errorf("%w: %s has no address of its own yet, and no other interface has one for gossip (this host has %s)",
				ErrNoInterface, place.Interface, host.describe(nil)), "Give the host an address, and list it in `peers`.")
		}
		place.Inbound = slices.DeleteFunc(slices.Concat([]int{index}, host.candidates(vip), host.gossipInterfaces()),
			func(other int) bool { return other != index && !host.links[other].usesARP() })
		host.planRouting(&place, vip)
		place.Indirect = host.isIndirect(place, vip)
		gossip := host.gossipInterfaces()
		place.PeersElsewhere = !host.ownAddress(index, vip).IsValid() || len(gossip) > 0 && len(intersect(gossip, append(host.candidates(vip), index))) == 0
		places[i] = place
	}
	return places, nil
}

func (host inventory) place(index int) Place {
	const ready = unix.IFF_UP | unix.IFF_RUNNING | unix.IFF_LOWER_UP
	link := host.links[index]
	return Place{
		Interface: link.Name, MAC: link.HardwareAddr, Index: index, up: link.RawFlags&ready == ready,
		hasIPv4: slices.ContainsFunc(host.own, func(a address) bool { return a.index == index && a.prefix.Addr().Is4() }),
	}
}

// named returns the bridge or bond in place of one of its ports, since a port passes all its frames up.
func (host inventory) named(name string) (int, error) {
	for index, link := range host.links {
		if link.Name != name && !slices.Contains(link.AltNames, name) {
			continue
		}
		for slices.Contains([]string{"bridge", "bond", "team"}, host.links[host.links[index].MasterIndex].kind) {
			index = host.links[index].MasterIndex
		}
		return index, nil
	}
	return 0, diag.ErrorWithFix(fmt.Errorf("%w: there is no %q (this host has %s)", ErrNoInterface, name, host.describe(nil)),
		"Correct `interface`, or leave it out.")
}

// withSubnet picks one of the candidates: the one with the address in `peers`,
// then the current one, then the one that the kernel routes the VIP to.
func (host inventory) withSubnet(vip netip.Addr, current int) (int, error) {
	candidates := host.candidates(vip)
	if listed := intersect(candidates, host.gossipInterfaces()); len(listed) > 0 {
		candidates = listed
	}
	switch {
	case len(candidates) == 0:
		return 0, diag.ErrorWithFix(fmt.Errorf("%w: none has the subnet of %s, by an address or a route (this host has %s)", ErrNoInterface, vip, host.describe(nil)),
			"Bring one up, correct `vip`, or set `interface`.")
	case len(candidates) == 1:
		return candidates[0], nil
	case slices.Contains(candidates, current):
		return current, nil
	}
	// Two addresses in one subnet get their routes in whichever order they came up, so that order decides nothing.
	if !slices.ContainsFunc(host.own, func(a address) bool { return a.prefix.Contains(vip) }) {
		for _, probe := range []netip.Addr{vip, vip.Next(), vip.Prev()} { // the VIP itself may be local
			if next := host.lookUp(probe, netip.Addr{}); slices.Contains(candidates, next.index) {
				return next.index, nil
			}
		}
	}
	return 0, diag.ErrorWithFix(fmt.Errorf("%w %s: %s", ErrAmbiguous, vip, host.describe(candidates)),
		"List this node's address on the right one in `peers`, or name it with `interface`.")
}

// candidates returns the interfaces with the longest prefix that has the VIP on the link.
func (host inventory) candidates(vip netip.Addr) (indexes []int) {
	longest := -1
	consider := func(subnet netip.Prefix, index int) {
		if !subnet.Contains(vip) || subnet.Bits() < longest {
			return
		}
		if subnet.Bits() > longest {
			longest, indexes = subnet.Bits(), nil
		}
		if !slices.Contains(indexes, index) {
			indexes = append(indexes, index)
		}
	}
	for _, a := range host.own {
		consider(a.prefix, a.index)
	}
	// Other tables are only a last resort: a VPN client may claim the LAN in one.
	for _, mainOnly := range []bool{true, false} {
		for _, r := range host.routes {
			if r.onLink() && host.links[r.index].usesARP() && (r.table == unix.RT_TABLE_MAIN) == mainOnly {
				consider(r.destination, r.index)
			}
		}
		if len(indexes) > 0 {
			return indexes
		}
	}
	// The prefix after the VIP can say it too, for a host whose own address is a /32.
	for _, a := range host.own {
		if subnet := host.configuredSubnet(vip); subnet.Contains(a.prefix.Addr()) && host.links[a.index].usesARP() {
			consider(subnet, a.index)
		}
	}
	return indexes
}

// gossipInterfaces returns those that have an address which is listed among the peers.
func (host inventory) gossipInterfaces() (indexes []int) {
	for _, a := range host.own {
		if slices.Contains(host.Peers, a.prefix.Addr()) {
			indexes = append(indexes, a.index)
		}
	}
	return indexes
}

// ownAddress prefers an address in `peers`, then the VIP's subnet, then its family, then an address that will last.
func (host inventory) ownAddress(index int, vip netip.Addr) netip.Addr {
	return host.bestAddress(func(a address) []bool {
		if a.index != index {
			return nil
		}
		return []bool{a.prefix.Contains(vip), a.prefix.Addr().Is4() == vip.Is4(), slices.Contains(host.Peers, a.prefix.Addr())}
	})
}

// nodeAddress returns an address on any interface from which this host can gossip. With
// peers, it must be one of theirs or in their subnet: a container bridge's would not do.
func (host inventory) nodeAddress(vip netip.Addr) netip.Addr {
	defaultRoute := host.lookUp(remoteSample(vip), netip.Addr{})
	return host.bestAddress(func(a address) []bool {
		if len(host.Peers) > 0 && !slices.ContainsFunc(host.Peers, a.prefix.Contains) {
			return nil
		}
		return []bool{slices.Contains(host.Peers, a.prefix.Addr()), a.index == defaultRoute.index, a.prefix.Addr().Is4() == vip.Is4()}
	})
}

// bestAddress ranks the host's addresses by their merits, the most important first. An address with nil merits is out.
func (host inventory) bestAddress(merits func(address) []bool) (best netip.Addr) {
	bestScore := -1
	for _, a := range host.own {
		list := merits(a)
		if list == nil || !a.prefix.Addr().IsGlobalUnicast() {
			continue
		}
		score := 0
		// For IPv6 the secondary flag marks a temporary address.
		for _, good := range append(list, a.flags&(unix.IFA_F_SECONDARY|unix.IFA_F_DEPRECATED) == 0, a.flags&unix.IFA_F_PERMANENT != 0) {
			if score *= 2; good {
				score++
			}
		}
		if score > bestScore {
			best, bestScore = a.prefix.Addr(), score
		}
	}
	return best
}

// describe lists interfaces with their addresses: the given ones, or all.
func (host inventory) describe(only []int) string {
	const most = 8
	var parts []string
	unlisted := slices.Clone(only)
	for _, a := range host.own {
		if a.prefix.Addr().IsGlobalUnicast() && (only == nil || slices.Contains(only, a.index)) {
			parts = append(parts, host.links[a.index].Name+" "+a.prefix.String())
			unlisted = slices.DeleteFunc(unlisted, func(index int) bool { return index == a.index })
		}
	}
	for _, index := range unlisted {
		parts = append(parts, host.links[index].Name)
	}
	switch {
	case len(parts) == 0:
		return "no addresses"
	case len(parts) > most:
		parts = append(parts[:most], "and more")
	}
	return strings.Join(parts, ", ")
}

func intersect(a, b []int) []int {
	return slices.DeleteFunc(slices.Clone(a), func(index int) bool { return !slices.Contains(b, index) })
}

func device(index int) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}
}
