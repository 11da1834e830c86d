package services

import (
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/internal/backends"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/follow"
	"github.com/cpvip/cpvip/internal/status"
)

// updateFollower starts or stops a service's follower, as its config says. It needs mu.
func (s *Set) updateFollower(svc *service, wanted bool) {
	if !wanted {
		if svc.stopFollower != nil {
			svc.stopFollower()
		}
		svc.follower, svc.stopFollower = nil, nil
		return
	}
	if svc.follower == nil {
		svc.follower = follow.New(s.stale.Notify)
	}
	svc.follower.Configure(svc.Service)
	if memory, saved := s.remembered[svc.Name]; saved {
		svc.follower.Remember(memory)
	}
	for _, memory := range s.remembered {
		if memory.BackendPort == svc.BackendPort { // the service may have been renamed
			svc.follower.Remember(memory)
		}
	}
	if svc.stopFollower == nil && s.start != nil {
		svc.stopFollower = s.start(svc.follower.Run)
	}
}

// confirmFollowed reports whether the service's latest answer has just turned out to be good.
func (svc *service) confirmFollowed() bool {
	return svc.follower != nil && svc.follower.Confirm(func(listed follow.Backend) bool {
		return slices.ContainsFunc(svc.list.Backends, func(b backends.Backend) bool {
			return b.Report.State.Serving() && b.Address.Port() == listed.Port && b.IsOn([]netip.Addr{listed.Host})
		})
	})
}

func (svc *service) followFindings() []diag.Finding {
	if svc.follower == nil || svc.follower.Contact().Failure == "" {
		return nil
	}
	meanwhile := "keeps its last good list"
	if !svc.follower.Proven() {
		meanwhile = "uses those nodes themselves"
	}
	return []diag.Finding{diag.FollowFailed.New("%s gets no list of backends from the nodes that it follows (%s), and %s", svc.Name, svc.follower.Contact().Failure, meanwhile)}
}

func (svc *service) followView() *status.Following {
	if svc.follower == nil {
		return nil
	}
	contact := svc.follower.Contact()
	return &status.Following{Node: contact.Node, Answered: contact.Time, Failing: contact.Failure != ""}
}

// Followed returns what the services have learned, by name.
func (s *Set) Followed() map[string]follow.Memory {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.followed()
}

func (s *Set) followed() map[string]follow.Memory {
	all := map[string]follow.Memory{}
	for _, svc := range s.services {
		if svc.follower != nil && svc.follower.Proven() {
			all[svc.Name] = svc.follower.Memory()
		}
	}
	return all
}

// RememberFollowed gives an earlier Followed to the services that have not learned anything yet.
func (s *Set) RememberFollowed(saved map[string]follow.Memory) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remembered = saved
	s.reconcile()
	s.remembered = nil
}

// Listing returns the services as followers get them. It has the drains, and no results of checks, since each follower makes its own.
func (s *Set) Listing() (listed []follow.Service) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, svc := range s.services {
		service := follow.Service{Name: svc.Name, Port: svc.Port.String(), Backends: []follow.Backend{}}
		for _, b := range svc.list.Backends {
			address := b.Address
			service.Backends = append(service.Backends, follow.Backend{Host: address.Addr(), Port: address.Port(), Weight: b.Weight, Backup: b.Backup, Drained: b.Drained})
		}
		// A list that lacks a name's addresses would take good backends from the followers.
		if !slices.ContainsFunc(svc.list.Unresolved, backends.Unresolved.Pending) {
			listed = append(listed, service)
		}
	}
	return listed
}
