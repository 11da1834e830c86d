// Package services keeps the balancer up to date with the config, DNS, the
// cluster's members, drains and health checks.
//
// A change in any of them leads to reconcile, which passes them all to
// backends.Build and gives the result to the balancer.
package services

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/health"
	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/backends"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/follow"
	"github.com/cpvip/cpvip/internal/netif"
	"github.com/cpvip/cpvip/internal/resolve"
)

// pollInterval is for what sends no notification: this host's addresses and the balancer's counters.
const pollInterval = 10 * time.Second

// Set is all the services of a daemon. It is safe for concurrent use.
type Set struct {
	balancer *balancer.Balancer
	logger   *zap.Logger
	drained  func() []netip.Addr
	resolver resolve.Resolver
	// stale asks Run to reconcile, and reconciled follows each time that it has.
	stale, reconciled async.Signal
	learned           async.Signal
	ping              chan struct{}
	// monitors has, for each address, those of all of that backend's addresses.
	// It is for ConnectFailed, which must not wait for mu.
	monitors atomic.Pointer[map[monitorKey][]*health.Monitor]

	mu       sync.Mutex
	config   *config.Config
	services []*service
	members  []backends.Member
	local    []netip.Addr
	counters counterWarnings
	// restored has the last program's reports, during Resume.
	restored map[checkKey]health.Report
	// remembered has what earlier runs learned by following, while that is being restored.
	remembered map[string]follow.Memory
	// start runs a function in a goroutine that Run waits for. It is nil except during Run.
	start func(run func(context.Context)) context.CancelFunc
}

type monitorKey struct {
	service string
	backend netip.AddrPort
}

// New returns an empty Set, which calls drained for the drained hosts. It logs
// one line for each change, worded so that it can also be shown as an event.
func New(b *balancer.Balancer, drained func() []netip.Addr, logger *zap.Logger) *Set {
	s := &Set{
		balancer: b, drained: drained, logger: logger, config: &config.Config{},
		stale: async.NewSignal(), reconciled: async.NewSignal(), learned: async.NewSignal(), ping: make(chan struct{}),
	}
	s.resolver.Changed = s.stale.Notify
	s.monitors.Store(&map[monitorKey][]*health.Monitor{})
	return s
}

// Apply applies all of a config or none of it. A backend that stays keeps its
// state and its connections.
func (s *Set) Apply(cfg *config.Config) error {
	s.mu.Lock()
	defer s.mu.Unlock()

	previous := map[string]*service{}
	for _, svc := range s.services {
		previous[svc.Name] = svc
	}
	next := make([]*service, len(cfg.Services))
	balanced := make([]balancer.Service, len(cfg.Services))
	for i, c := range cfg.Services {
		var err error
		if next[i], err = newService(c, cfg.VIPs, previous[c.Name]); err != nil {
			return fmt.Errorf("service %s: %w", c.Name, err)
		}
		delete(previous, c.Name)
		balanced[i] = balancerService(c, cfg)
	}
	if err := s.balancer.Configure(balanced); err != nil {
		return err
	}
	if s.remembered == nil {
		s.remembered = s.followed()
		defer func() { s.remembered = nil }()
	}
	for _, removed := range previous {
		s.updateChecks(removed, nil)
		s.updateFollower(removed, false)
	}
	s.config, s.services = cfg, next
	s.poll()
	s.reconcile()
	return nil
}

// SetMembers says who is or lately was in the cluster, and reports whether that has changed. A member stays
// a default backend while it is listed, alive or not: the apiserver may well run although cpvip has stopped.
func (s *Set) SetMembers(members []backends.Member) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Equal(members, s.members) {
		return false
	}
	for _, old := range s.members {
		if !slices.Contains(members, old) {
			s.checkHostNow(old.Address)
		}
	}
	s.members = slices.Clone(members)
	s.poll() // this node may have a new address
	s.reconcile()
	return true
}

// ServingHosts returns the addresses of the backends that pass a health check.
func (s *Set) ServingHosts() []netip.Addr {
	return s.collect(func(svc *service, b backends.Backend, _ bool) []netip.Addr {
		if svc.checker != nil && b.Report.State.Serving() {
			return b.Host
		}
		return nil
	})
}

// ConnectFailed has a backend checked at once. It never blocks.
func (s *Set) ConnectFailed(service string, backend netip.AddrPort) {
	for _, monitor := range (*s.monitors.Load())[monitorKey{service, backend}] {
		monitor.CheckNow()
	}
}

func (s *Set) checkHostNow(host netip.Addr) {
	for key := range *s.monitors.Load() {
		if key.backend.Addr() == host {
			s.ConnectFailed(key.service, key.backend)
		}
	}
}

// Run checks the backends and resolves their names until ctx ends.
func (s *Set) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	defer s.resolver.Close()
	defer s.locked(func() { s.start = nil })
	s.locked(func() {
		s.start = func(run func(context.Context)) context.CancelFunc {
			ctx, stop := context.WithCancel(ctx)
			running.Go(func() { run(ctx) })
			return stop
		}
		s.reconcile()
	})

	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-s.ping:
		case <-s.stale:
			s.locked(s.reconcile)
		case <-tick.C:
			s.locked(s.poll)
		}
	}
}

// Ping returns nil if Run is responding.
func (s *Set) Ping(ctx context.Context) error {
	select {
	case s.ping <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the health check loop is not responding: %w", ctx.Err())
	}
}

func (s *Set) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// poll needs mu.
func (s *Set) poll() {
	s.counters.update(s.balancer.Snapshot(), s.logger)
	if !slices.ContainsFunc(s.config.Services, backends.NeedsLocal) {
		return
	}
	// An error most likely means that descriptors have run out, so keep the last list.
	if local, err := netif.LocalAddresses(); err == nil && !slices.Equal(local, s.local) {
		s.local = local
		s.stale.Notify()
	}
}
