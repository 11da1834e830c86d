package importer

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/internal/config"
)

// nodes is the top of the config: the VIPs, their interface and the peers.
type nodes struct {
	vips []netip.Addr
	// prefixes has each VIP that has a subnet of its own.
	prefixes map[netip.Addr]netip.Prefix
	device   string
	peers    []string
	// replaced are the sources' VIPs when --vip names others instead;
	// leftOut are those that another cpvip must hold.
	replaced, leftOut []netip.Addr
}

func (s *setup) chooseNodes(options Options) (nodes, error) {
	var n nodes
	if len(s.vips) > maxListeners {
		return n, s.vips[maxListeners].at.errorf("there are far more addresses than the limit of %d VIPs; import a part of the file", config.MaxVIPs)
	}
	kept := s.chooseVIPs(&n, options.VIPs)
	switch {
	case len(n.vips) > config.MaxVIPs:
		return n, s.vipSource.errorf("there are %d VIPs, and the limit is %d; choose some with --vip", len(n.vips), config.MaxVIPs)
	case config.CountIPv4(n.vips) > config.MaxIPv4VIPs && !s.isRouted():
		return n, s.vipSource.errorf("there are %d IPv4 VIPs, and the limit is %d; choose some with --vip", config.CountIPv4(n.vips), config.MaxIPv4VIPs)
	case len(n.vips) == 0 && s.vipSource != place{}:
		return n, s.vipSource.errorf("no VIP can be read from this file; give it with --vip")
	case len(n.vips) == 0:
		s.notes.add(Warning, place{}, "these files have no VIP, so the config is only a load balancer, and a wildcard bind covers both IPv4 and IPv6; "+
			"for failover, add keepalived.conf or pass --vip and --peers")
	}
	n.device = s.chooseDevice(kept)
	if !s.isRouted() {
		s.choosePrefixes(&n, options.VIPs, kept)
	} else if i := slices.IndexFunc(kept, func(v vip) bool { return !v.prefix.IsSingleIP() }); i >= 0 {
		s.notes.add(Changed, kept[i].at, "%s is announced without its prefix length, as a host route", kept[i].prefix)
	}
	for _, v := range kept {
		if v.election != kept[0].election && !slices.ContainsFunc(kept, func(w vip) bool { return w.address == v.address && w.election == kept[0].election }) {
			s.notes.add(Changed, v.at, "%s could move separately from %s; now they move together", v.address, kept[0].address)
		}
	}
	s.choosePeers(&n, options.Peers)
	s.noteMissingInterface(n, kept)
	return n, nil
}

// chooseVIPs fills in n's addresses, and returns the sources' entries for them.
func (s *setup) chooseVIPs(n *nodes, given []netip.Prefix) (kept []vip) {
	for _, prefix := range given {
		n.vips = append(n.vips, prefix.Addr())
	}
	n.vips = unique(n.vips)
	selects := slices.ContainsFunc(s.vips, func(v vip) bool { return slices.Contains(n.vips, v.address) })
	for _, v := range s.vips {
		first := s.vips[0]
		// One address on two interfaces is the same VIP, seen from two nodes.
		onFirstDevice := v.device == "" || slices.ContainsFunc(s.vips, func(w vip) bool { return w.address == first.address && w.device == v.device })
		switch {
		case slices.Contains(n.vips, v.address):
			kept = append(kept, v)
		case selects:
			n.leftOut = append(n.leftOut, v.address)
			s.notes.add(NotImported, v.at, "the VIP %s, since --vip does not list it", v.address)
		case len(given) > 0:
			n.replaced = append(n.replaced, v.address)
			s.notes.add(Changed, v.at, "the VIP %s is replaced by --vip, and each node finds the interface itself", v.address)
		case first.device != "" && !onFirstDevice:
			n.leftOut = append(n.leftOut, v.address)
			s.notes.add(NotImported, v.at, "the VIP %s: one cpvip uses one interface, and %s is on %s; import again with --vip %[1]s for a second cpvip",
				v.address, first.address, shorten(first.device))
		default:
			n.vips, kept = append(n.vips, v.address), append(kept, v)
		}
	}
	return kept
}

// choosePrefixes keeps the first prefix length of each VIP. That of --vip comes before the files'.
func (s *setup) choosePrefixes(n *nodes, given []netip.Prefix, vips []vip) {
	n.prefixes = map[netip.Addr]netip.Prefix{}
	for _, prefix := range given {
		if !prefix.IsSingleIP() {
			n.prefixes[prefix.Addr()] = prefix
		}
	}
	for _, v := range vips {
		switch first, has := n.prefixes[v.address]; {
		case v.prefix.IsSingleIP():
		case !has:
			n.prefixes[v.address] = v.prefix
		case v.prefix != first:
			s.notes.add(Warning, v.at, "%s has the prefix /%d here and /%d elsewhere; /%[3]d is used", v.address, v.prefix.Bits(), first.Bits())
		}
	}
}

// vipsWithPrefixes returns the VIPs as the config has them.
func (n nodes) vipsWithPrefixes() (words []string) {
	for _, address := range n.vips {
		if prefix, has := n.prefixes[address]; has {
			words = append(words, prefix.String())
		} else {
			words = append(words, address.String())
		}
	}
	return words
}

func (s *setup) chooseDevice(vips []vip) (device string) {
	for _, v := range vips {
		_, err := config.ParseInterface(v.device)
		switch {
		case err != nil:
			s.notes.add(Changed, v.at, "%q is not the name of an interface; it is left out, and each node finds the interface itself", shorten(v.device))
			return ""
		case v.device != "" && device != "" && v.device != device:
			s.notes.add(Changed, v.at, "the interface is %s here and %s elsewhere; it is left out, and each node finds the interface itself", v.device, device)
			return ""
		}
		device = cmp.Or(device, v.device)
	}
	return device
}

// noteMissingInterface is for a VIP outside the nodes' subnet, whose interface a node may not find itself.
func (s *setup) noteMissingInterface(n nodes, vips []vip) {
	for _, v := range vips {
		outside := func(peer string) bool {
			address, err := netip.ParseAddr(peer)
			return err == nil && address.Is4() == v.address.Is4() && !v.prefix.Contains(address)
		}
		if n.device == "" && !s.isRouted() && !v.prefix.IsSingleIP() && slices.ContainsFunc(n.peers, outside) {
			s.notes.add(Warning, v.at, "%s is not the subnet of the peers; set interface, unless every node has an address or a route in that subnet", v.prefix)
		}
	}
}

func (s *setup) choosePeers(n *nodes, given []string) {
	slices.SortStableFunc(s.peers, func(a, b peer) int { return cmp.Compare(b.priority, a.priority) })
	for _, p := range s.peers {
		n.peers = append(n.peers, p.host)
	}
	if len(given) > 0 {
		if len(n.peers) > 0 {
			s.notes.add(Changed, s.vipSource, "the nodes' addresses in the files are replaced by --peers")
		}
		n.peers = given
	}
	if n.peers = unique(n.peers); len(n.peers) == 0 && len(n.vips) > 0 {
		otherwise := "the nodes can find each other only once cpvip has the VIP, and only if it is in their subnet"
		if s.isRouted() {
			otherwise = "nodes that start at the same moment never find each other"
		}
		s.notes.add(Warning, s.vipSource, "the nodes' addresses are not in these files; list them with --peers, or %s", otherwise)
	}
}

// unique returns the values in their order, each once.
func unique[T comparable](values []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(slices.Clone(values), func(value T) bool {
		repeated := seen[value]
		seen[value] = true
		return repeated
	})
}
