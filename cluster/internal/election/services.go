package election

import (
	"strings"

	"github.com/cpvip/cpvip/internal/gossip"
)

// ServiceSet is a set of indexes into Services.Names.
type ServiceSet = gossip.ServiceSet

// Services are the services on the VIPs, and the paths to them.
type Services struct {
	gossip.ServiceList
	Paths []Path
}

// Path is one service on one VIP.
type Path struct {
	// Both are indexes.
	Service, VIP int
	// Range means that the service has many ports.
	Range bool
	// Local means that the holder's own server answers, and no balancer. So only standbys see their checks arrive.
	Local bool
}

func (s Services) local() (set ServiceSet) {
	for _, path := range s.Paths {
		if path.Local {
			set.Add(path.Service)
		}
	}
	return set
}

// describe puts a set after a preposition, as in " of api, web". It is empty if there are no names.
func (s Services) describe(preposition string, set ServiceSet) string {
	if names := s.NamesOf(set); len(names) > 0 {
		return " " + preposition + " " + strings.Join(names, ", ")
	}
	return ""
}

// PathSet is a set of paths: for each VIP, its services.
type PathSet []ServiceSet

func (s *PathSet) add(path Path) {
	for len(*s) <= path.VIP {
		*s = append(*s, ServiceSet{})
	}
	(*s)[path.VIP].Add(path.Service)
}

func (s PathSet) has(path Path) bool { return path.VIP < len(s) && s[path.VIP].Has(path.Service) }

// SetServices replaces the services, and forgets what was known of the old ones.
func (m *Machine) SetServices(now Time, services Services) {
	m.advance(now)
	if services.Digest == m.services.Digest {
		return
	}
	m.services, m.failedHold, m.everReached, m.lastHolder.reached = services, failedHold{}, nil, ServiceSet{}
	hold := &m.hold
	hold.paths, hold.retests, hold.unreachable, hold.confirmed = newPathEvidence(services), nil, ServiceSet{}, ServiceSet{}
	m.restartChecks()
	m.rerank()
}
