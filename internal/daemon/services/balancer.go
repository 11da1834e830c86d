package services

import (
	"slices"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/internal/config"
)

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
		} else if cfg.Binds(c, ip) {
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
