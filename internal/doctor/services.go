package doctor

import (
	"cmp"
	"context"
	"crypto/x509"
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/health"
	"github.com/cpvip/cpvip/internal/backends"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/resolve"
)

// service is a configured service, with the results of checking its backends.
type service struct {
	config.Service
	backends []backend
	// unusable reports the entries that give no backend.
	unusable []diag.Finding
}

type backend struct {
	address netip.AddrPort
	name    string
	// report is from the service's health check, or from a TCP connect if it has none.
	report health.Report
	// handshake is from a TLS handshake on the backend's own port. Its state is Unknown if none was tried.
	handshake   health.Report
	certificate *x509.Certificate
	// reachedByName means that clients do not need the VIP in its certificate.
	reachedByName bool
	// apiserverCertificate is the one on the apiserver's port of a backend that may be an old proxy.
	apiserverCertificate *x509.Certificate
}

// listenAddresses returns where a service listens, with a wildcard for "everywhere".
func listenAddresses(s config.Service) []netip.Addr {
	if len(s.Addresses) == 0 {
		return []netip.Addr{netip.IPv6Unspecified()}
	}
	return slices.Clone(s.Addresses)
}

// leadsToAPI reports whether a service's backends are kube-apiservers.
func leadsToAPI(s config.Service) bool {
	return s.BackendPort == config.APIServerPort && len(s.Backends) == 0 ||
		slices.ContainsFunc(s.Backends, func(b config.Backend) bool { return b.Port == config.APIServerPort }) ||
		s.Check.Type == config.CheckHTTPS && s.Check.Path == "/readyz" && s.Check.Port == 0
}

func (s service) serving() bool {
	return slices.ContainsFunc(s.backends, func(b backend) bool { return b.report.State.Serving() })
}

func (x *exam) probeServices(ctx context.Context) []service {
	names := backends.Names(x.Config)
	answers := resolve.Answers{}
	for i, answer := range inParallel(names, func(name string) resolve.Answer { return lookup(ctx, name) }) {
		answers[names[i]] = answer
	}
	return inParallel(x.Config.Services, func(c config.Service) service {
		return x.probeService(ctx, backends.Input{Config: x.Config, Service: c, Members: x.members(), Local: x.local, Answers: answers})
	})
}

// probeService checks the backends that the daemon would use.
func (x *exam) probeService(ctx context.Context, in backends.Input) service {
	c := in.Service
	unfollowed := x.askFollowed(ctx, &in)
	targets := backends.Build(in).Targets()
	results := inParallel(targets, func(target backends.Target) backend {
		b := backend{address: target.Address, name: target.DNSName}
		if c.Port.IsRange() && c.Check.Port == 0 && c.BackendPort == 0 {
			return b // There is no one port to check.
		}
		return x.probeBackend(ctx, c, b)
	})

	// Where a name has several addresses, the checks and gossip decide which of them are used.
	in.Reports = map[backends.Target]health.Report{}
	for i, target := range targets {
		in.Reports[target] = results[i].report
	}
	if x.hasVIP() && slices.ContainsFunc(x.Config.Peers, func(peer string) bool { return len(in.Answers[peer].Addresses) > 1 }) {
		for _, p := range x.peers() {
			if p.answered() {
				in.Members = append(in.Members, backends.Member{Name: p.Meta.Name, Address: p.address, Alive: true})
			}
		}
	}
	used := backends.Build(in)
	s := service{Service: c, unusable: append(used.Findings(), unfollowed...)}
	for _, b := range used.Backends {
		if i := slices.Index(targets, b.Target); i >= 0 {
			s.backends = append(s.backends, results[i])
		}
	}
	return s
}

func (x *exam) probeBackend(ctx context.Context, c config.Service, b backend) backend {
	options := backends.CheckOptions(c, x.Config.VIPs)
	if c.Check.Type == config.CheckNone {
		options.Type = health.TCP
	}
	b.report = probe(ctx, options, b.address, b.name)
	_, knownPort := config.ExpectsTLS(c.Port.First)
	switch encrypted := c.Check.Type.UsesTLS(); {
	case encrypted && cmp.Or(c.Check.Port, b.address.Port()) == b.address.Port():
		b.certificate = b.report.Certificate
	case b.report.State.Serving() && knownPort && b.address.Port() != 0:
		// The health check does not show whether the clients' port speaks TLS.
		b.handshake = probe(ctx, health.Options{Type: health.TLS, ProxyProtocol: c.ProxyProtocol}, b.address, b.name)
		b.certificate = b.handshake.Certificate
	}
	if slices.ContainsFunc(b.report.Findings, func(f health.Finding) bool { return f.Code == health.CertificateLacksVIP }) {
		b.reachedByName = x.reachedByName(ctx, b.report.Certificate)
	}
	if slices.Contains(oldProxyPorts, b.address.Port()) && b.certificate != nil {
		apiserver := netip.AddrPortFrom(b.address.Addr(), config.APIServerPort)
		b.apiserverCertificate = probe(ctx, health.Options{Type: health.TLS}, apiserver, b.name).Certificate
	}
	return b
}

// reachedByName reports whether clients use a DNS name. Without a known endpoint,
// it assumes so if the certificate has a name that resolves to the VIP.
func (x *exam) reachedByName(ctx context.Context, certificate *x509.Certificate) bool {
	if x.Endpoint.IsValid() {
		return x.Endpoint.isName()
	}
	return slices.Contains(inParallel(backends.EndpointNames(certificate), func(name string) bool {
		return slices.ContainsFunc(lookup(ctx, name).Addresses, x.isVIP)
	}), true)
}

// probe makes one check. A failed TLS handshake would put a line in the
// apiserver's log, which the checks of package health never cause.
func probe(ctx context.Context, options health.Options, address netip.AddrPort, name string) health.Report {
	options.Timeout = probeTimeout
	checker, err := health.NewChecker(options)
	if err != nil {
		return health.Report{Reason: err.Error()}
	}
	return checker.Once(ctx, health.Backend{Address: address, Name: name})
}

// frontend is one address at which clients reach a single-port service.
type frontend struct {
	config.Service
	address netip.AddrPort
}

func (x *exam) frontends() []frontend {
	var frontends []frontend
	for _, s := range x.Config.Services {
		for _, addr := range s.Addresses {
			if !s.Port.IsRange() {
				frontends = append(frontends, frontend{s, netip.AddrPortFrom(addr, s.Port.First)})
			}
		}
	}
	return frontends
}
