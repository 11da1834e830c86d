package failover

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/vip"
)

// servicesOnVIPs leaves out the services that listen only on the node's own addresses, since a failover does not help them.
func servicesOnVIPs(cfg *config.Config) (services []cluster.Service) {
	for _, service := range cfg.Services {
		vips := slices.DeleteFunc(slices.Clone(cfg.VIPs), func(address netip.Addr) bool {
			return !slices.ContainsFunc(service.Addresses, func(a netip.Addr) bool { return a == address || a.IsUnspecified() && a.Is4() == address.Is4() })
		})
		if len(vips) > 0 {
			services = append(services, cluster.Service{
				Name: service.Name, VIPs: vips, FirstPort: service.Port.First, LastPort: service.Port.Last, Local: service.Forwarding == config.ForwardLocal,
			})
		}
	}
	return services
}

// isFromLAN is false for a client on this host, or in a pod on it, which could connect even if the host were cut off.
func (f *Failover) isFromLAN(arrival balancer.Arrival) bool {
	places := f.seat.places.Load()
	return places != nil && f.seat.isVIP(arrival.Destination) && !f.seat.isVIP(arrival.Client) &&
		slices.ContainsFunc(*places, func(p vip.Place) bool { return slices.Contains(p.Inbound, arrival.Interface) }) &&
		!slices.ContainsFunc(*places, func(p vip.Place) bool { return p.Address == arrival.Client.Addr() })
}

// clientAnswers asks the relayed and the direct clients at once.
func (f *Failover) clientAnswers(ctx context.Context) bool {
	direct := make(chan bool)
	go func() { direct <- f.seat.forwarder.ClientAnswers(ctx) }()
	relayed := f.seat.balancer.ClientAnswers(ctx, f.isFromLAN)
	return <-direct || relayed
}

// noteArrival passes a new connection to the election, and reports whether the balancer may skip the next few.
func (f *Failover) noteArrival(arrival balancer.Arrival) (enough bool) {
	if !f.seat.isVIP(arrival.Destination) {
		return true
	}
	// A VIP check may arrive on any interface, if several are on the LAN.
	if !f.isFromLAN(arrival) && (!arrival.Check || f.seat.isVIP(arrival.Client)) {
		return false
	}
	f.Cluster.Arrived(cluster.Arrival{Service: arrival.Service, VIP: arrival.Destination.Addr(), From: arrival.Client.Addr(), Check: arrival.Check})
	return true
}

// Obstacles returns a function that says why a client of a service would not reach this node's balancer, or nil.
func (f *Failover) Obstacles(seen cluster.Snapshot) func(service string) error {
	link := f.seat.host.Link()
	own := ownMember(seen)
	return func(service string) error {
		if link.Problem == nil && slices.Contains(own.Unreachable, service) {
			return fmt.Errorf("other nodes could not connect to %s through the VIP on this node", service)
		}
		if link.Problem == nil && own.Route == cluster.RouteFailing {
			return errCannotAnnounce
		}
		return link.Problem
	}
}
