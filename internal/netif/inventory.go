package netif

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// inventory is the host's network as the kernel listed it.
type inventory struct {
	Options
	conn  *netlink.Handle
	links map[int]link
	// own are the addresses that are usable and not a VIP.
	own, vips []address
	// routes and rules are the host's, and added is what cpvip added for each VIP.
	routes []route
	rules  []netlink.Rule
	added  map[netip.Addr]routing
}

type link struct {
	netlink.LinkAttrs
	// kind is the driver's name in `ip link add type`.
	kind string
}

func (l link) usesARP() bool { return l.EncapType == "ether" && l.RawFlags&unix.IFF_NOARP == 0 }

type address struct {
	prefix              netip.Prefix
	index, flags, scope int
	leased              bool
}

// route is a unicast route, or one next hop of a multipath route.
type route struct {
	destination  netip.Prefix
	gateway      netip.Addr
	index, table int
}

func (r route) onLink() bool { return !r.gateway.IsValid() }

func (c *Conn) takeInventory(options Options) (inventory, error) {
	host := inventory{Options: options, conn: c.routes, links: map[int]link{}, added: map[netip.Addr]routing{}}
	links, err := retryDump(c.routes.LinkList)
	if err != nil {
		return host, fmt.Errorf("list the interfaces: %w", err)
	}
	for _, l := range links {
		host.links[l.Attrs().Index] = link{*l.Attrs(), l.Type()}
	}
	if err := host.listAddresses(); err != nil {
		return host, fmt.Errorf("list the addresses: %w", err)
	}
	for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
		if options.Routed || !slices.ContainsFunc(options.Addresses, func(vip netip.Addr) bool { return Family(vip) == family }) {
			continue
		}
		if err := errors.Join(host.listRoutes(family), host.listRules(family)); err != nil {
			return host, fmt.Errorf("list the routes and rules: %w", err)
		}
	}
	return host, nil
}

func (host *inventory) listAddresses() error {
	addresses, err := retryDump(func() ([]netlink.Addr, error) { return host.conn.AddrList(nil, netlink.FAMILY_ALL) })
	for _, listed := range addresses {
		a := address{
			prefix: prefixOf(listed.IPNet), index: listed.LinkIndex, flags: listed.Flags, scope: listed.Scope,
			leased: looksLeased(uint32(listed.PreferedLft), uint32(listed.ValidLft)),
		}
		switch _, known := host.links[a.index]; {
		case !known: // the interface appeared between the two dumps
		case slices.Contains(host.Addresses, a.prefix.Addr()):
			host.vips = append(host.vips, a)
		case a.leased: // another cpvip's VIP
		case a.flags&(unix.IFA_F_TENTATIVE|unix.IFA_F_DADFAILED) == 0:
			host.own = append(host.own, a)
		}
	}
	return err
}

// listRoutes keeps only what it needs of each route, since a host that runs BGP may have very many.
func (host *inventory) listRoutes(family int) error {
	var ours []netlink.Route
	routes, err := retryDump(func() (routes []route, err error) {
		ours = nil
		err = host.conn.RouteListFilteredIter(family, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE, func(r netlink.Route) bool {
			switch destination := prefixOf(r.Dst); {
			case r.Type != unix.RTN_UNICAST || r.Family != family:
			case isOurMetric(r.Priority):
				ours = append(ours, r)
			case len(r.MultiPath) > 0:
				for _, next := range r.MultiPath {
					routes = append(routes, route{destination, gatewayOf(next.Gw, next.Via), next.LinkIndex, r.Table})
				}
			default:
				routes = append(routes, route{destination, gatewayOf(r.Gw, r.Via), r.LinkIndex, r.Table})
			}
			return true
		})
		return routes, err
	})
	host.routes = append(host.routes, routes...)
	for _, r := range ours {
		for _, vip := range host.Addresses {
			if destination := prefixOf(r.Dst); r.Priority == routeMetric(vip) && destination.Contains(vip) && r.Table == unix.RT_TABLE_MAIN {
				added := host.added[vip]
				added.routes = append(added.routes, subnetRoute{destination, r.LinkIndex, addrOf(r.Src)})
				host.added[vip] = added
			}
		}
	}
	return err
}

func (host *inventory) listRules(family int) error {
	rules, err := retryDump(func() ([]netlink.Rule, error) { return host.conn.RuleList(family) })
	for _, r := range rules {
		// A kernel that has no rules for a family answers with those of every other.
		if vip := prefixOf(r.Src).Addr(); r.Protocol == protocol {
			if r.Family == family && slices.Contains(host.Addresses, vip) {
				added := host.added[vip]
				added.rules = append(added.rules, replyRule{r.Priority, prefixOf(r.Dst), r.Table, r.SuppressPrefixlen == 0})
				host.added[vip] = added
			}
		} else if r.Family == family {
			host.rules = append(host.rules, r)
		}
	}
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EAFNOSUPPORT) {
		return nil // a kernel without policy routing
	}
	return err
}

// nextHop is where the kernel would send a packet. The zero value means that it has no route.
type nextHop struct {
	index, table    int
	gateway, source netip.Addr
	local           bool
}

// lookUp is `ip route get`, and sends nothing. An IPv4 source must be on the host, or unset.
func (host inventory) lookUp(to, from netip.Addr) nextHop {
	found, err := host.conn.RouteGetWithOptions(to.AsSlice(), &netlink.RouteGetOptions{SrcAddr: from.AsSlice()})
	if err != nil || len(found) == 0 {
		return nextHop{}
	}
	r := found[0]
	return nextHop{index: r.LinkIndex, table: r.Table, gateway: gatewayOf(r.Gw, r.Via), source: addrOf(r.Src), local: r.Type != unix.RTN_UNICAST}
}

// ipv4Setting returns the value in effect of rp_filter, arp_ignore or
// arp_announce, which is the larger of the interface's and that of "all".
func ipv4Setting(name, iface string) (value int) {
	for _, folder := range []string{"all", iface} {
		text, _ := os.ReadFile("/proc/sys/net/ipv4/conf/" + folder + "/" + name)
		number, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		value = max(value, number)
	}
	return value
}

// Links lists the host's interfaces.
func Links() ([]netlink.Link, error) { return retryDump(netlink.LinkList) }

// retryDump repeats a netlink dump that a change interrupted, as happens when pods start and stop.
func retryDump[T any](list func() ([]T, error)) (items []T, err error) {
	for range 10 {
		if items, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}

// Family returns AF_INET or AF_INET6.
func Family(address netip.Addr) int {
	if address.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

func gatewayOf(gateway net.IP, via netlink.Destination) netip.Addr {
	if otherFamily, ok := via.(*netlink.Via); ok {
		gateway = otherFamily.Addr
	}
	return addrOf(gateway)
}

func addrOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

func prefixOf(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.Prefix{}
	}
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(addrOf(network.IP), bits)
}

func networkOf(prefix netip.Prefix) *net.IPNet {
	if !prefix.IsValid() {
		return nil
	}
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

func single(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

func everywhere(family netip.Addr) netip.Prefix { return netip.PrefixFrom(family, 0).Masked() }
