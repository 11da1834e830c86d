package netif

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// protocol marks cpvip's rules and IPv4 routes. No routing daemon has registered it.
	protocol = 199
	// firstRouteMetric is high, so that any route of the host's own to the same subnet comes first.
	firstRouteMetric = protocol << 16
	// mainPriority is that of the kernel's rule for the main table.
	mainPriority = 32766
)

// routeMetric differs between VIPs, so that each has a route of its own where they share a subnet.
func routeMetric(vip netip.Addr) int {
	raw := vip.As16()
	return firstRouteMetric + int(binary.BigEndian.Uint16(raw[14:]))
}

func isOurMetric(metric int) bool { return metric>>16 == protocol }

// routing is what a holder adds so that a VIP's replies reach its clients. Most hosts need none.
type routing struct {
	routes []subnetRoute
	rules  []replyRule
}

// subnetRoute leads to the VIP's subnet. The kernel removes it with the VIP: in
// IPv6 it is the address's own prefix route, and in IPv4 its source is the VIP.
type subnetRoute struct {
	subnet netip.Prefix
	index  int
	source netip.Addr
}

// replyRule matches only packets that this host sends from the VIP, so it does
// nothing once the VIP is gone. The kernel cannot tie a rule to an address.
type replyRule struct {
	priority int
	to       netip.Prefix
	table    int
	// skipDefault leaves out the table's default route.
	skipDefault bool
}

// configuredSubnet returns the subnet that was written after a VIP, if one was.
func (o Options) configuredSubnet(vip netip.Addr) netip.Prefix {
	if i := slices.IndexFunc(o.Prefixes, func(p netip.Prefix) bool { return p.Addr() == vip && !p.IsSingleIP() }); i >= 0 {
		return o.Prefixes[i].Masked()
	}
	return netip.Prefix{}
}

// routedSubnet returns the widest subnet around the VIP that a table has on the interface's link.
func (host inventory) routedSubnet(vip netip.Addr, index, table int) (widest netip.Prefix) {
	for _, r := range host.routes {
		if r.onLink() && r.index == index && r.table == table && r.destination.Contains(vip) && (!widest.IsValid() || r.destination.Bits() < widest.Bits()) {
			widest = r.destination
		}
	}
	return widest
}

// hasAddressAround reports whether the VIP is in the subnet of one of the interface's own addresses.
func (host inventory) hasAddressAround(vip netip.Addr, index int) bool {
	return slices.ContainsFunc(host.own, func(a address) bool { return a.index == index && a.prefix.Contains(vip) })
}

// reaches reports whether an interface has a route to all of a subnet, of which the part routed is on the link.
// A router may take the rest, so that a prefix that was written too short diverts none of the host's traffic.
func (host inventory) reaches(subnet, routed netip.Prefix, index int) bool {
	return routed.IsValid() && !routed.IsSingleIP() && slices.ContainsFunc(host.routes, func(r route) bool {
		return r.index == index && r.table == unix.RT_TABLE_MAIN && r.destination.Bits() <= subnet.Bits() && r.destination.Contains(subnet.Addr())
	})
}

func (host inventory) planRouting(place *Place, vip netip.Addr) {
	place.Lease = single(vip)
	configured, routed := host.configuredSubnet(vip), host.routedSubnet(vip, place.Index, unix.RT_TABLE_MAIN)
	if configured.IsValid() && !host.reaches(configured, routed, place.Index) {
		place.Subnet = configured
		toSubnet := subnetRoute{subnet: configured, index: place.Index}
		if vip.Is6() {
			place.Lease = netip.PrefixFrom(vip, configured.Bits())
		} else if i := slices.IndexFunc(host.own, func(a address) bool { return configured.Contains(a.prefix.Addr()) }); i >= 0 {
			// The peers are in this subnet, and must not see connections from the VIP. So this route outlives a killed daemon.
			toSubnet.source = host.own[i].prefix.Addr()
		} else {
			toSubnet.source = vip
		}
		place.routing.routes = []subnetRoute{toSubnet}
	}
	// An IPv4 VIP is a /32 wherever possible: with a prefix it can become a source address, and
	// take later addresses of its subnet with it when it goes. But these two sysctls look at the prefix.
	if subnet := cmp.Or(configured, routed); vip.Is4() && subnet.Bits() > 0 && !host.hasAddressAround(vip, place.Index) &&
		(ipv4Setting("arp_ignore", place.Interface) == arpOwnSubnet || place.Subnet.IsValid() && ipv4Setting("arp_announce", place.Interface) > 0) {
		place.Lease = netip.PrefixFrom(vip, subnet.Bits())
	}
	place.routing.rules = host.followOwnRule(*place, vip)
}

// followOwnRule gives the VIP the routing table that a rule gives the interface's own address.
func (host inventory) followOwnRule(place Place, vip netip.Addr) (rules []replyRule) {
	for _, a := range host.own {
		own := a.prefix.Addr()
		if a.index != place.Index || own.Is4() != vip.Is4() {
			continue
		}
		if slices.ContainsFunc(host.rules, func(r netlink.Rule) bool { return selects(r, vip, own) && r.Dst == nil }) {
			return nil // the administrator has said where the VIP's replies go
		}
		for _, rule := range host.rules {
			switch {
			case !selects(rule, own, vip) || !host.tableMatters(rule.Table, place, own):
			case rule.Dst != nil:
				rules = append(rules, replyRule{priority: rule.Priority, to: prefixOf(rule.Dst), table: rule.Table})
			default:
				rules = append(rules, rulesFor(rule.Table, rule.Priority, host.routedSubnet(vip, place.Index, rule.Table))...)
				// The kernel lists them in this order.
				slices.SortStableFunc(rules, func(a, b replyRule) int { return cmp.Compare(a.priority, b.priority) })
				return rules
			}
		}
		if rules != nil {
			return rules
		}
	}
	return nil
}

// rulesFor sends a VIP's replies to a table that has its subnet and a default route.
func rulesFor(table, priority int, subnet netip.Prefix) (rules []replyRule) {
	// At the same priority, the kernel would refuse the last rule as a duplicate of this one.
	if subnet.Bits() > 0 && priority > 0 {
		rules = append(rules, replyRule{priority: priority - 1, to: subnet, table: table})
	}
	// The main table's specific routes stay in use, since they lead to this host's pods and other LANs.
	return append(rules, replyRule{priority: priority, table: unix.RT_TABLE_MAIN, skipDefault: true}, replyRule{priority: priority, table: table})
}

// hasRuleFor reports whether one of the host's rules goes by the source address, and matches this one.
func (host inventory) hasRuleFor(source netip.Addr) bool {
	return slices.ContainsFunc(host.rules, func(r netlink.Rule) bool { return r.Src != nil && matchesSource(r, source) })
}

// selects reports whether a rule applies to the packets from one address and not to those from another.
func selects(rule netlink.Rule, address, other netip.Addr) bool {
	return matchesSource(rule, address) && !matchesSource(rule, other)
}

func matchesSource(rule netlink.Rule, address netip.Addr) bool {
	return rule.Family == Family(address) && (rule.Src == nil || prefixOf(rule.Src).Contains(address)) != rule.Invert
}

// tableMatters reports whether the kernel sends some of own's packets out of the
// interface by that table, and would send them another way from any other source.
func (host inventory) tableMatters(table int, place Place, own netip.Addr) bool {
	return slices.ContainsFunc(host.routes, func(r route) bool {
		if r.table != table || r.index != place.Index || r.destination.Addr().Is4() != own.Is4() {
			return false
		}
		client := host.sampleOf(r.destination)
		ours, others := host.lookUp(client, own), host.lookUp(client, netip.Addr{})
		return ours.table == table && ours.index == place.Index && (others.index != ours.index || others.gateway != ours.gateway)
	})
}

// isIndirect is true where a router, or the holder's reverse-path filter, may drop what a client on the LAN would get through.
func (host inventory) isIndirect(place Place, vip netip.Addr) bool {
	ownPrefixes := func(match func(netip.Prefix) bool) bool {
		return slices.ContainsFunc(host.own, func(a address) bool {
			return a.index == place.Index && a.prefix.Addr().Is4() == vip.Is4() && a.prefix.Addr().IsGlobalUnicast() && match(a.prefix)
		})
	}
	// As for a connection, the kernel chooses a source first, and rules may then go by that.
	next := host.lookUp(vip, netip.Addr{})
	if !next.local && next.source.IsValid() {
		next = host.lookUp(vip, next.source)
	}
	switch {
	case next.local:
		return slices.ContainsFunc(host.vips, func(a address) bool { return a.prefix.Addr() == vip && !a.leased })
	case host.hasAddressAround(vip, place.Index):
		return next.gateway.IsValid()
	case next.index != place.Index:
		return true
	case !next.gateway.IsValid():
		return !ownPrefixes(netip.Prefix.IsValid)
	default:
		// Where the host's own address is a /32 and nothing says that the VIP is on the link, every client comes through the router.
		return place.Subnet.IsValid() || host.routedSubnet(vip, place.Index, unix.RT_TABLE_MAIN).IsValid() || !ownPrefixes(netip.Prefix.IsSingleIP)
	}
}

// whyHolderOnly is for a host that would take the VIP's clients by NAT to its own address.
func (host inventory) whyHolderOnly(place Place, vip netip.Addr) string {
	if place.Subnet.IsValid() {
		return fmt.Sprintf("only a holder has a route to %s: add one on %s", place.Subnet, place.Interface)
	}
	// Without a daemon, such a host would reset the clients that it is asked about.
	if i := slices.IndexFunc(host.vips, func(a address) bool { return a.prefix.Addr() == vip && !a.leased }); i >= 0 {
		return fmt.Sprintf("%s has %s too: remove it there", host.links[host.vips[i].index].Name, vip)
	}
	if place.Address.BitLen() != vip.BitLen() {
		return ""
	}
	// Replies are routed before they get the VIP as their source.
	pairs := [][2]netip.Addr{{vip, place.Address}}
	// For an address on the interface, followOwnRule has done this half.
	if !slices.ContainsFunc(host.own, func(a address) bool { return a.index == place.Index && a.prefix.Addr() == place.Address }) {
		pairs = append(pairs, [2]netip.Addr{place.Address, vip})
	}
	for _, pair := range pairs {
		for _, rule := range host.rules {
			isTwin := func(r netlink.Rule) bool { return r.Table == rule.Table && matchesSource(r, pair[1]) }
			if selects(rule, pair[0], pair[1]) && !slices.ContainsFunc(host.rules, isTwin) {
				return fmt.Sprintf("routing rule %d applies to %s and not to %s: add one for that address", rule.Priority, pair[0], pair[1])
			}
		}
	}
	return ""
}

// SetRouting makes a VIP's routes and rules those that its place needs, and
// records that in state. Call it after Lease. With the zero Place it removes them.
func (c *Conn) SetRouting(state *State, vip netip.Addr, place Place) (changed bool, err error) {
	have, want := state.added[vip], place.routing
	if slices.Equal(have.routes, want.routes) && slices.Equal(have.rules, want.rules) {
		return false, nil
	}
	for _, r := range have.routes {
		if !slices.Contains(want.routes, r) {
			err = errors.Join(err, ignore(c.routes.RouteDel(r.request(vip)), unix.ESRCH, unix.ENODEV, unix.EINVAL))
		}
	}
	for _, r := range want.routes {
		if vip.Is4() {
			err = errors.Join(err, c.routes.RouteReplace(r.request(vip)))
		}
	}
	if !slices.Equal(have.rules, want.rules) {
		// Rules of equal priority apply in the order in which they were added.
		for _, r := range have.rules {
			err = errors.Join(err, ignore(c.routes.RuleDel(r.request(vip)), unix.ENOENT))
		}
		for _, r := range want.rules {
			err = errors.Join(err, ignore(c.routes.RuleAdd(r.request(vip)), unix.EEXIST))
		}
	}
	if err != nil {
		return true, fmt.Errorf("change the routes and rules of %s: %w", vip, err)
	}
	if state.added[vip] = want; len(want.routes)+len(want.rules) == 0 {
		delete(state.added, vip)
	}
	return true, nil
}

func (r subnetRoute) request(vip netip.Addr) *netlink.Route {
	request := &netlink.Route{LinkIndex: r.index, Dst: networkOf(r.subnet), Priority: routeMetric(vip)}
	if vip.Is4() {
		request.Src, request.Protocol, request.Scope = r.source.AsSlice(), protocol, netlink.SCOPE_LINK
	}
	return request
}

func (r replyRule) request(vip netip.Addr) *netlink.Rule {
	rule := netlink.NewRule()
	rule.Family, rule.Priority, rule.Table, rule.Protocol = Family(vip), r.priority, r.table, protocol
	// "iif lo" keeps the rule from packets that are only forwarded, as from another holder to a pod here.
	rule.Src, rule.Dst, rule.IifName = networkOf(single(vip)), networkOf(r.to), "lo"
	if r.skipDefault {
		rule.SuppressPrefixlen = 0
	}
	return rule
}

func ignore(err error, harmless ...error) error {
	if slices.ContainsFunc(harmless, func(target error) bool { return errors.Is(err, target) }) {
		return nil
	}
	return err
}
