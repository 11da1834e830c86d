package failover

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/vip"
)

func hostOptions(cfg *config.Config) vip.Options {
	options := vip.Options{Addresses: cfg.VIPs, Interface: cfg.Interface, Prefixes: cfg.VIPPrefixes, Routed: cfg.Routed(), Routers: cfg.RouterAddresses()}
	for _, peer := range cfg.Peers {
		if address, err := netip.ParseAddr(peer); err == nil {
			options.Peers = append(options.Peers, address)
		}
	}
	return options
}

func readSecrets(cfg *config.Config) ([]string, error) {
	secrets, err := cfg.ReadSecrets()
	return config.Reveal(secrets), err
}

func settings(cfg *config.Config, hashes config.Hashes, secrets []string) cluster.Settings {
	return cluster.Settings{
		Peers: cfg.Peers, Secrets: secrets, FailoverTime: cfg.FailoverTime, ForgetAfter: cfg.ForgetAfter, Services: servicesOnVIPs(cfg),
		BackendPort: firstBackendPort(cfg), ConfigHash: hashes.Full, SharedConfigHash: hashes.Shared,
		AskByTCP: cfg.ConflictCheck == config.ConflictTCP, AlsoAskByTCP: cfg.ConflictCheck == config.ConflictAuto, RouteLifetime: routeLifetime(cfg),
	}
}

func firstBackendPort(cfg *config.Config) uint16 {
	if len(cfg.Services) == 0 {
		return 0
	}
	service := cfg.Services[0]
	if len(service.Backends) > 0 {
		service.BackendPort = service.Backends[0].Port
	}
	return cmp.Or(service.BackendPort, service.Port.First)
}

func steeredPorts(cfg *config.Config) (ports []vip.Ports) {
	for _, address := range cfg.VIPs {
		for _, service := range cfg.Services {
			if slices.Contains(service.Addresses, address) && service.Forwarding != config.ForwardLocal {
				ports = append(ports, vip.Ports{Address: address, First: service.Port.First, Last: service.Port.Last})
			}
		}
	}
	return ports
}
