package services

import (
	"context"
	"net/netip"
	"reflect"
	"slices"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/health"
	"github.com/cpvip/cpvip/internal/backends"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/follow"
	"github.com/cpvip/cpvip/internal/status"
)

// service is a service of the config, and its current state.
type service struct {
	config.Service
	// checker is nil for a service that is not checked.
	checker      *health.Checker
	checkOptions health.Options
	checks       map[backends.Target]*check

	// follower is nil unless the service follows, and stopFollower until it runs.
	follower     *follow.Follower
	stopFollower context.CancelFunc

	list     backends.List
	warnings []status.Warning
	// logged holds the problems that have been logged and have not ended.
	logged map[problem]bool
}

// newService takes over from old, the service of that name before a reload, if
// there was one. It does not change old, since the reload may still be refused.
func newService(c config.Service, vips []netip.Addr, old *service) (svc *service, err error) {
	svc = &service{Service: c, checkOptions: backends.CheckOptions(c, vips)}
	if old != nil {
		svc.checks, svc.list, svc.logged = old.checks, old.list, old.logged
		svc.follower, svc.stopFollower = old.follower, old.stopFollower
		if reflect.DeepEqual(old.checkOptions, svc.checkOptions) {
			svc.checker = old.checker
		}
	}
	if svc.checker == nil && c.Check.Type != config.CheckNone {
		svc.checker, err = health.NewChecker(svc.checkOptions)
	}
	return svc, err
}

// reconcile rebuilds every service's backend list, gives it to the balancer,
// and logs what has changed. It needs mu.
func (s *Set) reconcile() {
	in := backends.Input{Config: s.config, Members: s.members, Local: s.local, Answers: s.resolver.Answers(), Drained: s.drained()}
	names := backends.Names(s.config)
	monitors := map[monitorKey][]*health.Monitor{}
	for _, svc := range s.services {
		previous := svc.list
		s.updateFollower(svc, len(svc.Follow) > 0)
		if s.build(svc, in); svc.confirmFollowed() {
			s.build(svc, in)
			s.learned.Notify()
		}
		// The balancer comes first, so that the log never shows a change that is not in effect.
		s.balancer.SetBackends(svc.Name, svc.list.ForBalancer())
		logger := s.logger.WithLazy(zap.String("service", svc.Name))
		svc.updateWarnings(svc.logChanges(previous, logger), in.Answers, logger)

		svc.indexMonitors(monitors)
		for _, b := range svc.list.Backends {
			names = append(names, endpointNames(b.Report)...)
		}
	}
	s.monitors.Store(&monitors)
	s.reconciled.Notify()
	if s.start != nil {
		s.resolver.Follow(names)
	}
}

// build sets a service's list, and starts and stops its checks to match. It needs mu.
func (s *Set) build(svc *service, in backends.Input) {
	if in.Service = svc.Service; svc.follower != nil {
		in.Followed, in.FollowProven = svc.follower.Backends(), svc.follower.Proven()
	}
	in.Reports = s.updateChecks(svc, backends.Build(in).Targets())
	svc.list = backends.Build(in)
}

// Availability says, by service name, whether this node has a backend for its clients.
func (s *Set) Availability() map[string]backends.Availability {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make(map[string]backends.Availability, len(s.services))
	for _, svc := range s.services {
		all[svc.Name] = svc.list.Availability()
	}
	return all
}

// Backends returns those of a service, in use or not.
func (s *Set) Backends(name string) []backends.Backend {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.services, func(svc *service) bool { return svc.Name == name }); i >= 0 {
		return s.services[i].list.All()
	}
	return nil
}

// Changed receives when Availability may have changed. It is for one reader.
func (s *Set) Changed() <-chan struct{} { return s.reconciled }

// Learned receives when Followed may have changed. It is for one reader.
func (s *Set) Learned() <-chan struct{} { return s.learned }
