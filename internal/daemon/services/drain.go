package services

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/cpvip/cpvip/internal/backends"
)

// ApplyDrains passes any change in the drains to the balancer, and then returns the drained hosts.
func (s *Set) ApplyDrains() []netip.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	drained := s.drained()
	isStale := func(b backends.Backend) bool { return b.Drained != (b.DrainedUpstream || b.IsOn(drained)) }
	if slices.ContainsFunc(s.services, func(svc *service) bool { return slices.ContainsFunc(svc.list.All(), isStale) }) {
		s.reconcile()
	}
	return drained
}

// AddressesOf returns the addresses to drain for the backends that host refers
// to. It can be an address, a DNS name from the config, or a member's name.
func (s *Set) AddressesOf(host string) []netip.Addr {
	parsed, _ := netip.ParseAddr(host)
	return s.collect(func(svc *service, b backends.Backend, isSpare bool) []netip.Addr {
		named := host != "" && (strings.EqualFold(host, b.Member) ||
			slices.ContainsFunc(b.Paths, func(p backends.Path) bool { return strings.EqualFold(host, p.DNSName) }))
		switch {
		// Draining only a spare would leave its server in use by the other family.
		case !named && (isSpare || !slices.Contains(b.Host, parsed.Unmap())):
			return nil
		// An older cpvip knows a peer only by its gossip address, and must be able to undrain it.
		case svc.UsesNodes() && b.Member != "":
			return []netip.Addr{b.Paths[0].Address.Addr()}
		}
		return b.Host
	})
}

// Expand returns the addresses, and all others that the same backends have.
func (s *Set) Expand(addresses []netip.Addr) []netip.Addr {
	return s.collect(func(_ *service, b backends.Backend, _ bool) []netip.Addr {
		if b.IsOn(addresses) {
			return b.Host
		}
		return nil
	}, addresses...)
}

// DrainedUpstream reports whether a followed cluster has drained one of hosts.
func (s *Set) DrainedUpstream(hosts []netip.Addr) bool {
	return len(s.collect(func(_ *service, b backends.Backend, _ bool) []netip.Addr {
		if b.DrainedUpstream && b.IsOn(hosts) {
			return b.Host
		}
		return nil
	})) > 0
}

// NonMemberAddresses returns the addresses of the backends that are not known to run on a member.
func (s *Set) NonMemberAddresses() []netip.Addr {
	return s.collect(func(_ *service, b backends.Backend, _ bool) []netip.Addr {
		if b.Member == "" {
			return b.Host
		}
		return nil
	})
}

// collect returns the addresses that pick gives for any backend, and those in also, sorted and without duplicates.
func (s *Set) collect(pick func(svc *service, b backends.Backend, isSpare bool) []netip.Addr, also ...netip.Addr) []netip.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	addresses := slices.Clone(also)
	for _, svc := range s.services {
		for i, b := range svc.list.All() {
			addresses = append(addresses, pick(svc, b, i >= len(svc.list.Backends) && i < len(svc.list.Backends)+len(svc.list.Spares))...)
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

// Stranded returns the services that would lose their last serving backend if hosts were drained.
func (s *Set) Stranded(hosts []netip.Addr) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var names []string
	for _, svc := range s.services {
		if svc.list.DependsOn(hosts) {
			names = append(names, svc.Name)
		}
	}
	return names
}
