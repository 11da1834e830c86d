package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Announce is how the network learns where the VIP is.
type Announce string

// The values of announce.
const (
	AnnounceNeighbor Announce = "neighbor"
	AnnounceBGP      Announce = "bgp"
	AnnounceRoute    Announce = "route"
)

// The limits of the bgp section.
const (
	MaxRouters     = 128
	maxCommunities = 64
)

// BGPPort is where a router listens, unless its entry says otherwise.
const BGPPort = 179

// BGP has the settings of `announce: bgp`.
type BGP struct {
	// AS is zero if every router has a LocalAS.
	AS          uint32        `key:"as,omitempty" as:"asn" aka:"asn localas myas myasn"`
	Routers     []Router      `key:"routers,custom" aka:"peers neighbors neighbours"`
	Communities []Community   `key:"communities,custom"`
	HoldTime    time.Duration `key:"holdTime" default:"9s" min:"3s" max:"1h"`
}

// Router is the other end of a BGP session.
type Router struct {
	Address      netip.Addr `key:"address,custom" aka:"ip host peeraddress"`
	AS           uint32     `key:"as" as:"asn" aka:"asn peeras peerasn remoteas"`
	PasswordFile string     `key:"passwordFile,omitempty" as:"file" aka:"password"`
	BFD          bool       `key:"bfd"`
	// Nodes are names, addresses and subnets. With none, the entry is for every node.
	Nodes []string `key:"nodes,custom" aka:"peers"`
	// LocalAS is the node's own AS in this session: the entry's, or else that of the section.
	LocalAS uint32 `key:"localAS" as:"asn" aka:"myas myasn"`
	Port    uint16 `key:"port" default:"179" min:"1" max:"65535"`
	// Source is an address, or empty to let the kernel choose.
	Source string `key:"source,custom,omitempty" aka:"sourceip updatesource"`
}

// Route says where `announce: route` puts the VIP's route.
type Route struct {
	Table    uint32 `key:"table,custom,shorthand,restart"`
	Protocol int    `key:"protocol,restart" default:"199" min:"5" max:"255" aka:"proto"`
}

// Routed reports whether routers, and not a LAN, bring clients to the VIP.
func (c *Config) Routed() bool { return c.Announce == AnnounceBGP || c.Announce == AnnounceRoute }

// LacksPeers reports whether nodes that both take the VIP would have no way to meet, as they have on a LAN.
func (c *Config) LacksPeers() bool { return c.Routed() && len(c.Peers) == 0 }

// HasTooManyVIPs reports whether the VIPs exceed the ARP budget.
func (c *Config) HasTooManyVIPs() bool { return !c.Routed() && CountIPv4(c.VIPs) > MaxIPv4VIPs }

// RouterAddresses lists the routers of all nodes.
func (c *Config) RouterAddresses() (addresses []netip.Addr) {
	for _, router := range c.BGP.Routers {
		addresses = append(addresses, router.Address)
	}
	return addresses
}

func (c *Config) readAnnounce(top mapping) {
	announce := top.get("announce")
	var defaults Route
	decode(value{reader: &reader{}}, &defaults)
	bgp, route := decode(top.get("bgp"), &c.BGP), decode(top.get("route"), &c.Route)
	c.Route.Table = unix.RT_TABLE_MAIN
	if table, ok := parsed(route.get("table"), parseTable); ok {
		c.Route.Table = table
	}
	if c.Announce != AnnounceBGP && (c.BGP.AS != 0 || bgp.get("routers").nonEmpty()) {
		c.refuseUnused(bgp, AnnounceBGP)
	}
	if c.Announce != AnnounceRoute && c.Route != (Route{unix.RT_TABLE_MAIN, defaults.Protocol}) {
		c.refuseUnused(route, AnnounceRoute)
	}
	if !c.Routed() {
		return
	}
	if !top.get("vip").nonEmpty() {
		announce.fail("there is no vip to announce", "add vip, or remove announce")
	}
	if len(c.VIPPrefixes) > 0 {
		top.get("vip").fail(fmt.Sprintf("%s has a prefix length, and announce: %s announces the one address", c.VIPPrefixes[0], c.Announce), "leave the prefix length out")
	}
	if c.ConflictCheck == ConflictNeighbor {
		top.get("conflictCheck").fail("ARP and NDP do not pass a router", "remove conflictCheck")
	}
	if c.Announce == AnnounceBGP {
		c.readBGP(announce, bgp)
	}
}

func (c *Config) refuseUnused(section mapping, needs Announce) {
	section.fail(fmt.Sprintf("this has no effect, since announce is %s", c.Announce), fmt.Sprintf(`add "announce: %s" at the top level, or remove it`, needs))
}

func (c *Config) readBGP(announce value, bgp mapping) {
	if !bgp.get("routers").nonEmpty() {
		announce.fail("there is no router to announce to", "list them under bgp, as in: bgp: {as: 65001, routers: [{address: 192.0.2.1, as: 65000}]}")
	}
	if c.BGP.HoldTime%time.Second != 0 {
		bgp.get("holdTime").fail("BGP counts the hold time in whole seconds", "write one such as 9s")
	}
	c.BGP.Communities = distinct(bgp.get("communities"), maxCommunities, ParseCommunity)
	for _, item := range bgp.get("routers").items(MaxRouters) {
		c.BGP.Routers = append(c.BGP.Routers, c.readRouter(item, bgp.get("as").given()))
	}
	if len(bgp.problems.Problems) == 0 {
		c.checkRoutersOfPeers(bgp.get("routers"))
	}
}

func (c *Config) readRouter(item value, hasAS bool) (r Router) {
	before := len(item.problems.Problems)
	m := decode(item, &r)
	r.Address, _ = parsed(m.get("address"), c.parseOwnAddress)
	m.get("nodes").refuseBlank()
	r.Nodes = distinct(m.get("nodes"), MaxPeers, parseNodeSelector)
	if r.LocalAS == 0 {
		r.LocalAS = c.BGP.AS
	}
	source, hasSource := parsed(m.get("source"), c.parseOwnAddress)
	if hasSource {
		r.Source = source.String()
	}
	isSame := func(other Router) bool {
		shareNode := slices.ContainsFunc(r.Nodes, func(node string) bool { return slices.Contains(other.Nodes, node) })
		return other.Address == r.Address && (shareNode || len(r.Nodes) == 0 || len(other.Nodes) == 0)
	}
	switch {
	case len(item.problems.Problems) > before: // a misspelled key would be reported twice
	case !r.Address.IsValid():
		item.fail("the router has no address", "add one, as in {address: 192.0.2.1, as: 65000}")
	case r.AS == 0:
		item.fail("the router has no AS number", `add "as" with the router's own number; for iBGP it equals this node's`)
	case r.LocalAS == 0 && !hasAS:
		item.fail("the node has no AS number for this session", `add "as" under bgp, or localAS to this router`)
	case hasSource && source.Is4() != r.Address.Is4():
		m.get("source").fail("the source and the router's address are of different families", "make both IPv4, or both IPv6")
	case slices.ContainsFunc(c.BGP.Routers, isSame):
		item.fail(fmt.Sprintf("a node would have two sessions with %s", r.Address), "remove one entry, or give the two different nodes")
	}
	return r
}

// checkRoutersOfPeers judges only what the file alone can tell: names are known when the daemon runs.
func (c *Config) checkRoutersOfPeers(routers value) {
	for _, peer := range c.Peers {
		address, err := netip.ParseAddr(peer)
		if err == nil && !slices.ContainsFunc(c.BGP.Routers, func(r Router) bool { return r.AppliesTo("", []netip.Addr{address}) || len(r.NodeNames()) > 0 }) {
			routers.fail("the peer "+peer+" has no router", "add it to the nodes of a router, as it is written in peers")
		}
	}
}

// AppliesTo reports whether the entry is for the node with a name and addresses. It looks no name up.
func (r Router) AppliesTo(name string, addresses []netip.Addr) bool {
	return len(r.Nodes) == 0 || slices.ContainsFunc(r.Nodes, func(node string) bool {
		subnet, _ := netip.ParsePrefix(node)
		address, _ := netip.ParseAddr(node)
		return strings.EqualFold(node, name) || slices.Contains(addresses, address) || slices.ContainsFunc(addresses, subnet.Contains)
	})
}

// NodeNames returns those of Nodes that are neither an address nor a subnet.
func (r Router) NodeNames() []string {
	return slices.DeleteFunc(slices.Clone(r.Nodes), func(node string) bool { return !isHostName(node) })
}

func parseNodeSelector(text string) (string, error) {
	if subnet, err := netip.ParsePrefix(text); err == nil {
		if subnet != subnet.Masked() {
			return "", &mistake{quote(text) + " could be one node or its whole subnet", fmt.Sprintf("write %s or %s", subnet.Addr(), subnet.Masked())}
		}
		return subnet.String(), nil
	}
	return ParseHost(text)
}

// parseOwnAddress reads the address of one end of a session.
func (c *Config) parseOwnAddress(text string) (netip.Addr, error) {
	address, err := parseAddress(text)
	switch {
	case err != nil:
	case slices.Contains(c.VIPs, address):
		err = &mistake{quote(text) + " is the VIP", "write that machine's own address"}
	case !address.IsGlobalUnicast() && !address.IsLoopback() && (!address.Is4() || !address.IsLinkLocalUnicast()):
		err = &mistake{quote(text) + " cannot be an end of a BGP session", "write a unicast address, and in IPv6 one that is not link-local"}
	}
	return address, err
}

func parseTable(text string) (uint32, error) {
	if strings.EqualFold(text, "main") {
		return unix.RT_TABLE_MAIN, nil
	}
	table, ok := parseNumber(text, 31)
	if !ok || table == 0 || table == unix.RT_TABLE_LOCAL {
		return 0, &mistake{quote(text) + " is not a routing table that cpvip can use", "write main, or a table's number other than 0 and 255"}
	}
	return table, nil
}

// parseNumber reads decimal digits that fit a number of bits.
func parseNumber(text string, bits int) (uint32, bool) {
	number, err := strconv.ParseUint(text, 10, bits)
	return uint32(number), err == nil
}
