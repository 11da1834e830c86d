package services

import (
	"net/netip"
	"slices"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/internal/backends"
)

// HostDied takes a dead host's backends out, and resets their clients wherever another backend serves.
func (s *Set) HostDied(host netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	dead := []netip.Addr{host}
	abandoned := map[string][]netip.Addr{}
	for _, svc := range s.services {
		served := slices.ContainsFunc(svc.list.All(), func(b backends.Backend) bool { return b.Report.State.Serving() && !b.IsOn(dead) })
		for _, b := range svc.list.All() {
			if !b.IsOn(dead) {
				continue
			}
			for _, path := range b.Paths {
				if monitor := svc.checks[path.Target].monitor; monitor != nil {
					monitor.MarkSilent("its host has stopped answering")
				}
			}
			if served {
				abandoned[svc.Name] = append(abandoned[svc.Name], b.Host...)
			}
		}
	}
	// First, so that no client comes back to the same backend.
	s.reconcile()
	count := s.balancer.ResetBecause("backend-died", func(flow balancer.Flow) bool { return slices.Contains(abandoned[flow.Service], flow.Backend.Addr()) })
	if count > 0 {
		s.logger.Info("reset the clients of a dead host", zap.Stringer("host", host), zap.Int("clients", count))
	}
}
