package bgp

import (
	"net/netip"
	"slices"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/cpvip/cpvip/internal/config"
)

func (t Terms) nextHop(vip netip.Addr) netip.Addr {
	if vip.Is4() {
		return t.NextHop4
	}
	return t.NextHop6
}

func (t Terms) carried(vips []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(vips), func(vip netip.Addr) bool { return !t.nextHop(vip).IsValid() })
}

// update announces or withdraws each VIP's host route.
func (c *connection) update(router Router, vips []netip.Addr, route Route, communities []config.Community) error {
	var messages, ends []*wire.BGPMessage
	for _, family := range []wire.Family{wire.RF_IPv4_UC, wire.RF_IPv6_UC} {
		var prefixes []wire.PathNLRI
		var nextHop netip.Addr
		for _, vip := range c.carried(vips) {
			if vip.Is4() == (family == wire.RF_IPv4_UC) {
				prefix, _ := wire.NewIPAddrPrefix(netip.PrefixFrom(vip, vip.BitLen()))
				prefixes, nextHop = append(prefixes, wire.PathNLRI{NLRI: prefix}), c.nextHop(vip)
			}
		}
		if len(prefixes) == 0 {
			continue
		}
		if route.Announced {
			messages = append(messages, announcement(family, prefixes, nextHop, c.attributes(router, route, communities)))
		} else if c.Announced {
			messages = append(messages, withdrawal(family, prefixes))
		}
		ends = append(ends, wire.NewEndOfRib(family))
	}
	if !c.Complete {
		messages = append(messages, ends...)
	}
	c.Announced, c.Complete = route.Announced, true
	return c.send(messages...)
}

// The constructors below fail only for an empty list or an invalid address.

func announcement(family wire.Family, prefixes []wire.PathNLRI, nextHop netip.Addr, attributes []wire.PathAttributeInterface) *wire.BGPMessage {
	var reach wire.PathAttributeInterface
	if nextHop.Is4() {
		reach, _ = wire.NewPathAttributeNextHop(nextHop)
	} else {
		reach, _ = wire.NewPathAttributeMpReachNLRI(family, prefixes, nextHop)
		prefixes = nil
	}
	attributes = append(attributes, reach)
	slices.SortFunc(attributes, func(a, b wire.PathAttributeInterface) int { return int(a.GetType()) - int(b.GetType()) })
	return wire.NewBGPUpdateMessage(nil, attributes, prefixes)
}

func withdrawal(family wire.Family, prefixes []wire.PathNLRI) *wire.BGPMessage {
	if family == wire.RF_IPv4_UC {
		return wire.NewBGPUpdateMessage(prefixes, nil, nil)
	}
	unreach, _ := wire.NewPathAttributeMpUnreachNLRI(family, prefixes)
	return wire.NewBGPUpdateMessage(nil, []wire.PathAttributeInterface{unreach}, nil)
}

func (t Terms) attributes(router Router, route Route, communities []config.Community) []wire.PathAttributeInterface {
	attributes := []wire.PathAttributeInterface{wire.NewPathAttributeOrigin(wire.BGP_ORIGIN_ATTR_TYPE_IGP), wire.NewPathAttributeMultiExitDisc(route.MED)}
	var path []wire.AsPathParamInterface
	switch {
	case router.AS == router.LocalAS:
		attributes = append(attributes, wire.NewPathAttributeLocalPref(route.LocalPref))
	case t.FourByteAS:
		path = append(path, wire.NewAs4PathParam(wire.BGP_ASPATH_ATTR_TYPE_SEQ, slices.Repeat([]uint32{router.LocalAS}, 1+route.Prepend)))
	default:
		path = append(path, wire.NewAsPathParam(wire.BGP_ASPATH_ATTR_TYPE_SEQ, slices.Repeat([]uint16{uint16(router.LocalAS)}, 1+route.Prepend)))
	}
	attributes = append(attributes, wire.NewPathAttributeAsPath(path))

	var standard []uint32
	var large []*wire.LargeCommunity
	for _, c := range communities {
		if c.Large {
			large = append(large, wire.NewLargeCommunity(c.Parts[0], c.Parts[1], c.Parts[2]))
		} else {
			standard = append(standard, c.Parts[0]<<16|c.Parts[1])
		}
	}
	if len(standard) > 0 {
		attributes = append(attributes, wire.NewPathAttributeCommunities(standard))
	}
	if len(large) > 0 {
		attributes = append(attributes, wire.NewPathAttributeLargeCommunities(large))
	}
	return attributes
}
