package services

import (
	"crypto/x509"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/health"
	"github.com/cpvip/cpvip/internal/backends"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/follow"
	"github.com/cpvip/cpvip/internal/resolve"
)

// Saved is what a Set passes to the next program. It is a format between releases.
type Saved struct {
	Members  []backends.Member
	Names    resolve.Saved
	Checks   []SavedCheck
	Followed map[string]follow.Memory
}

// SavedCheck is the latest report on one address of a service.
type SavedCheck struct {
	Service         string
	Target          backends.Target
	State           health.State
	Reason          string
	Broken, Trusted bool
	Since           time.Time
	Certificate     []byte
	Findings        []health.Finding
}

// Save returns what is known about the backends.
func (s *Set) Save() Saved {
	s.mu.Lock()
	defer s.mu.Unlock()
	saved := Saved{Members: s.members, Names: s.resolver.Save(), Followed: s.followed()}
	for _, svc := range s.services {
		for target, c := range svc.checks {
			r := c.report()
			check := SavedCheck{Service: svc.Name, Target: target, State: r.State, Reason: r.Reason, Broken: r.Broken, Trusted: r.Trusted, Since: r.Since, Findings: r.Findings}
			if r.Certificate != nil {
				check.Certificate = r.Certificate.Raw
			}
			saved.Checks = append(saved.Checks, check)
		}
	}
	return saved
}

// Resume is the first Apply of a Set that goes on from a saved one. It logs nothing, since nothing has changed.
func (s *Set) Resume(saved Saved, cfg *config.Config) error {
	logger := s.logger
	s.logger, s.members, s.restored = zap.NewNop(), saved.Members, map[checkKey]health.Report{}
	s.remembered = saved.Followed
	defer func() { s.logger, s.restored, s.remembered = logger, nil, nil }()
	s.resolver.Restore(saved.Names)
	for _, c := range saved.Checks {
		certificate, _ := x509.ParseCertificate(c.Certificate) // nil if there was none
		s.restored[checkKey{c.Service, c.Target}] = health.Report{
			State: c.State, Reason: c.Reason, Broken: c.Broken, Trusted: c.Trusted, Since: c.Since, Certificate: certificate, Findings: c.Findings,
		}
	}
	err := s.Apply(cfg)
	// The counters did not grow just now.
	for finding, c := range s.counters {
		s.counters[finding] = counter{value: c.value}
	}
	return err
}

type checkKey struct {
	service string
	target  backends.Target
}
