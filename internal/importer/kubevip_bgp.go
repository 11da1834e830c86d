package importer

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cpvip/cpvip/internal/config"
)

// kube-vip's defaults.
const (
	kubeVIPAS       = "65000"
	kubeVIPTable    = 198
	kubeVIPProtocol = 248
)

// peerFields are a peer's settings as text, in the order of an entry of bgp_peers.
type peerFields struct{ address, as, password, multihop, port, bfd string }

// readAnnouncement reports whether the VIP goes on no interface of the LAN.
func (k kubeVIP) readAnnouncement() (routed bool) {
	if mode := k.get("vip_wireguard"); isTrue(mode) {
		k.notes.add(Warning, mode.at, "vip_wireguard: cpvip has no such mode, so the config announces the VIP by ARP and NDP")
		routed = true
	}
	switch bgp, table := k.get("bgp_enable"), k.get("vip_routingtable"); {
	case isTrue(bgp):
		k.readBGP(bgp.at)
	case isTrue(table):
		k.route = &config.Route{Table: uint32(k.number("vip_routingtableid", kubeVIPTable, 1<<31-1)), Protocol: k.number("vip_routingprotocol", kubeVIPProtocol, 255)}
		k.notes.add(Changed, table.at, "vip_routingtable: only the holder has the route")
	default:
		return routed
	}
	return true
}

func (k kubeVIP) number(name string, fallback, limit int) int {
	d := k.get(name)
	if d == nil {
		return fallback
	}
	number, err := strconv.Atoi(d.word(1))
	if err != nil || number < 1 || number > limit {
		k.notes.add(Warning, d.at, "%s %q is not a number from 1 to %d, and is left out", name, shorten(d.word(1)), limit)
		return fallback
	}
	return number
}

func (k kubeVIP) readBGP(at place) {
	// The config file nests these settings.
	if nested := k.settings.takeLast("bgpConfig"); nested != nil {
		for _, d := range nested.block {
			d.words[0] = cmp.Or(kubeVIPNestedVariables[d.lower(0)], d.word(0))
		}
		k.settings.block, nested.block = append(slices.Clone(nested.block), k.settings.block...), nil
	}
	s := speaker{at: at, holdTime: time.Duration(k.number("bgp_hold_time", 0, 3600)) * time.Second}
	s.source, _ = netip.ParseAddr(k.settings.takeLast("bgp_sourceip").word(1))
	id, _ := netip.ParseAddr(k.settings.takeLast("bgp_routerid").word(1))
	s.node = cmp.Or(s.source, id)
	var err error
	if s.as, err = config.ParseAS(cmp.Or(k.get("bgp_as").word(1), kubeVIPAS)); err != nil {
		k.notes.add(Warning, at, "bgp_as: %v; the config has kube-vip's default, %s", err, kubeVIPAS)
		s.as, _ = config.ParseAS(kubeVIPAS)
	}
	add := func(at place, fields peerFields) {
		if r, err := fields.router(); err != nil {
			k.notes.add(NotImported, at, "a BGP peer: %v", err)
		} else if !slices.ContainsFunc(s.routers, func(other bgpPeer) bool { return other.address == r.address }) {
			s.routers = append(s.routers, r)
		}
	}
	k.readBGPPeers(add)
	if len(s.routers) == 0 {
		k.notes.add(Warning, at, "bgp_enable is on, and no BGP peer can be read from this file, so the config announces by ARP and NDP; add announce and bgp, as docs/routed.md shows")
		return
	}
	if !slices.ContainsFunc(k.speakers, s.equals) {
		k.speakers = append(k.speakers, s)
	}
}

// readBGPPeers does not use get for what may have a password, since get's note would show it.
func (k kubeVIP) readBGPPeers(add func(place, peerFields)) {
	if address := k.get("bgp_peeraddress"); address != nil {
		add(address.at, peerFields{address: address.word(1), as: cmp.Or(k.get("bgp_peeras").word(1), kubeVIPAS), password: k.settings.takeLast("bgp_peerpass").word(1)})
	}
	for _, list := range slices.Concat(k.all("bgp_peers"), k.settings.take("bgpPeerConfig")) {
		items := list.take(listItem)
		if len(items) == 0 {
			items = []*directive{list}
		}
		for _, item := range items {
			if address := item.takeLast("address"); address != nil {
				add(address.at, peerFields{
					address: address.word(1), as: item.takeLast("as").word(1), password: item.takeLast("password").word(1),
					port: item.takeLast("port").word(1), bfd: item.takeLast("bfdEnabled").word(1),
				})
			}
			for entry := range strings.SplitSeq(item.word(1), ",") {
				if entry = strings.TrimSpace(entry); entry != "" {
					add(item.at, splitPeer(entry))
				}
			}
		}
		list.markUsed()
	}
}

// splitPeer reads address:as:password:multihop:port:nextHop:bfd. Older versions have the next hop's options after a slash.
func splitPeer(entry string) peerFields {
	entry, _, _ = strings.Cut(entry, "/mpbgp_")
	address, rest, _ := strings.Cut(entry, ":")
	if inner, after, bracketed := strings.Cut(strings.TrimPrefix(entry, "["), "]"); bracketed && entry[0] == '[' {
		address, rest = inner, strings.TrimPrefix(after, ":")
	}
	var f peerFields
	f.address = address
	for _, field := range []*string{&f.as, &f.password, &f.multihop, &f.port} {
		*field, rest, _ = strings.Cut(rest, ":")
	}
	// The next hop may be an IPv6 address, so BFD is found from the end.
	f.bfd, _, _ = strings.Cut(rest[strings.LastIndex(rest, ":")+1:], ";")
	return f
}

// router quotes no field in an error, since a misplaced one may be the password.
func (f peerFields) router() (r bgpPeer, err error) {
	if r.address, err = netip.ParseAddr(f.address); err != nil || r.address.Zone() != "" || r.address.Is6() && r.address.IsLinkLocalUnicast() {
		return r, errors.New("it does not start with an IP address that cpvip can use; add it to bgp.routers")
	}
	if r.as, err = config.ParseAS(f.as); err != nil {
		return r, errors.New(r.address.String() + " has no AS number; add it to bgp.routers")
	}
	if port, err := config.ParsePort(f.port); err == nil && port != config.BGPPort {
		r.port = port
	}
	r.password = f.password
	r.bfd, _ = strconv.ParseBool(f.bfd)
	return r, nil
}
