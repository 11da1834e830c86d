package services

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/health"
	"github.com/cpvip/cpvip/internal/config"
)

// CheckOptions says how a service is checked, unless its check is "none".
func CheckOptions(c config.Service, vips []netip.Addr) health.Options {
	o := health.Options{
		Type:          health.Type(c.Check.Type),
		Path:          c.Check.Path,
		Port:          c.Check.Port,
		ProxyProtocol: c.ProxyProtocol,
		CAFile:        c.Check.CAFile,
		ServerName:    c.Check.ServerName,
		CertFile:      c.Check.CertFile,
		KeyFile:       c.Check.KeyFile,
		TokenFile:     c.Check.TokenFile,
		Interval:      c.Check.Interval,
		Timeout:       c.Check.Timeout,
		Rise:          c.Check.Rise,
		Fall:          c.Check.Fall,
	}
	// Only an apiserver is commonly reached by a bare address.
	if c.Check.Path == "/readyz" || cmp.Or(c.Check.Port, c.BackendPort) == config.APIServerPort {
		o.VIPs = slices.DeleteFunc(slices.Clone(c.Addresses), func(a netip.Addr) bool { return !slices.Contains(vips, a) })
	}
	return o
}

func balancerService(c config.Service, cfg *config.Config) balancer.Service {
	s := balancer.Service{
		Name:           c.Name,
		FirstPort:      c.Port.First,
		LastPort:       c.Port.Last,
		Policy:         policies[c.Balance],
		ProxyProtocol:  c.ProxyProtocol,
		Rebalance:      c.Rebalance,
		IdleTimeout:    c.IdleTimeout,
		MaxConnections: c.MaxConnections,
	}
	for _, ip := range c.Addresses {
		address := balancer.Address{IP: ip, Mode: balancer.Steered}
		if !slices.Contains(cfg.VIPs, ip) {
			address.Mode = balancer.Bound
		} else if cfg.Steering == config.SteeringListen {
			address.Mode = balancer.Floating
		}
		s.Addresses = append(s.Addresses, address)
	}
	return s
}

var policies = map[config.Balance]balancer.Policy{
	config.LeastConn:  balancer.LeastConn,
	config.RoundRobin: balancer.RoundRobin,
	config.Source:     balancer.Source,
}
