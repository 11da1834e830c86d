package importer

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/cpvip/cpvip/internal/config"
)

// speaker is what one file says about its node's BGP sessions.
type speaker struct {
	at place
	// node is the address of that node, if the file has it.
	node, source netip.Addr
	as           uint32
	holdTime     time.Duration
	routers      []bgpPeer
}

func (s speaker) equals(other speaker) bool {
	return s.node == other.node && s.source == other.source && s.as == other.as && slices.Equal(s.routers, other.routers)
}

type bgpPeer struct {
	address netip.Addr
	as      uint32
	port    uint16
	// password only tells which routers share one. It is never written.
	password string
	bfd      bool
}

type (
	bgpYAML struct {
		AS       uint32       `yaml:"as"`
		Routers  []routerYAML `yaml:"routers"`
		HoldTime durationYAML `yaml:"holdTime,omitempty"`
	}
	routerYAML struct {
		Address      netip.Addr `yaml:"address"`
		AS           uint32     `yaml:"as"`
		PasswordFile string     `yaml:"passwordFile,omitempty"`
		BFD          bool       `yaml:"bfd,omitempty"`
		Nodes        []string   `yaml:"nodes,omitempty,flow"`
		LocalAS      uint32     `yaml:"localAS,omitempty"`
		Port         uint16     `yaml:"port,omitempty"`
		Source       string     `yaml:"source,omitempty"`
	}
	routeYAML struct {
		Table    uint32 `yaml:"table"`
		Protocol int    `yaml:"protocol"`
	}
	// routingYAML is the zero value on a LAN.
	routingYAML struct {
		Announce config.Announce `yaml:"announce,omitempty"`
		BGP      *bgpYAML        `yaml:"bgp,omitempty"`
		Route    *routeYAML      `yaml:"route,omitempty"`
	}
)

func (s *setup) isRouted() bool { return len(s.speakers) > 0 || s.route != nil }

func (s *setup) convertRouting(n nodes) routingYAML {
	switch {
	case len(s.speakers) > 0:
		return routingYAML{Announce: config.AnnounceBGP, BGP: s.convertSpeakers(n)}
	case s.route != nil:
		return routingYAML{Announce: config.AnnounceRoute, Route: &routeYAML{s.route.Table, s.route.Protocol}}
	}
	return routingYAML{}
}

// convertSpeakers makes one section of the nodes' files. Where they differ, each router is only for its file's node.
func (s *setup) convertSpeakers(n nodes) *bgpYAML {
	const shortestHoldTime = 3 * time.Second
	first := s.speakers[0]
	section := &bgpYAML{AS: first.as}
	if first.holdTime > 0 {
		section.HoldTime = durationYAML(max(first.holdTime, shortestHoldTime))
	}
	s.notes.add(Changed, first.at, "one node's route is preferred, and the others are backups with a longer AS path; the routers no longer spread the clients")
	speakers, perNode := s.chooseSpeakers(n)
	var passwords []string
	for _, from := range speakers {
		for _, r := range from.routers {
			entry := routerYAML{Address: r.address, AS: r.as, BFD: r.bfd, Port: r.port}
			if from.as != section.AS {
				entry.LocalAS = from.as
			}
			if perNode {
				entry.Nodes = []string{from.node.String()}
			}
			if perNode && from.source.IsValid() && from.source.Is4() == r.address.Is4() {
				entry.Source = from.source.String()
			}
			if r.password != "" {
				passwords = unique(append(passwords, r.password))
				entry.PasswordFile = fmt.Sprintf("/etc/cpvip/bgp-password-%d", 1+slices.Index(passwords, r.password))
				s.notes.add(Warning, from.at, "the password of %s is not copied; write it to %s on the nodes, with mode 0600", r.address, entry.PasswordFile)
			}
			section.Routers = append(section.Routers, entry)
		}
	}
	return section
}

func (s *setup) chooseSpeakers(n nodes) (_ []speaker, perNode bool) {
	first := s.speakers[0]
	var owners []string
	for _, other := range s.speakers {
		perNode = perNode || other.as != first.as || !slices.Equal(other.routers, first.routers) || len(s.speakers) > 1 && other.source.IsValid()
		if other.node.IsValid() {
			owners = append(owners, other.node.String())
		}
	}
	lacksFile := func(peer string) bool {
		_, err := netip.ParseAddr(peer)
		return err == nil && !slices.Contains(owners, peer)
	}
	switch {
	case !perNode && first.source.IsValid():
		s.notes.add(Warning, first.at, "bgp_sourceip is for one node, and is left out; import every node's file at once, or add source and nodes to bgp.routers")
	case !perNode:
	case len(unique(owners)) < len(s.speakers) || slices.ContainsFunc(n.peers, lacksFile):
		s.notes.add(Warning, first.at, "the files differ in their BGP settings, and bgp_sourceip or bgp_routerid does not give each peer one file; "+
			"only this file's routers are imported, so add the others to bgp.routers, with nodes")
	default:
		return s.speakers, true
	}
	return s.speakers[:1], false
}
