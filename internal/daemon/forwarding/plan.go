package forwarding

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/direct"
)

// missLimit clients in a row that did not reach a serving backend directly are shown in status.
const missLimit = 3

type choiceKey struct {
	service string
	backend netip.AddrPort
}

// choice is what is kept about a backend that gets new clients.
type choice struct {
	// usage is the kernel's, as last read. It is unknown until the kernel has the choice.
	usage  direct.Usage
	known  bool
	load   loadEstimate
	misses uint64
}

var policies = map[config.Balance]direct.Policy{config.LeastConn: direct.LeastConn, config.RoundRobin: direct.RoundRobin, config.Source: direct.Source}

// plan returns what the kernel should do. A standby plans too, so that it is ready to take over. It needs mu, as do all that follow.
func (f *Forwarder) plan() direct.State {
	s := direct.State{Holding: f.holding || f.view.leased, Settled: f.isSettled(), Logging: f.config.Log.Connections, Services: map[string]direct.Service{}}
	for _, address := range f.sortedEndpoints() {
		e := f.endpoints[address]
		place, _ := f.placeOf(address.Addr())
		s.Interfaces = append(s.Interfaces, place.Inbound...)
		s.Endpoints = append(s.Endpoints, direct.Endpoint{
			Address: address, Service: e.service, Interface: place.Index, MAC: place.MAC, Server: e.server, Accepts: f.accepts(e),
		})
	}
	for _, p := range f.others() {
		s.Nodes, s.Members = append(s.Nodes, f.node(p)), append(s.Members, p.address)
		for _, e := range p.report.Endpoints {
			s.Members = append(s.Members, e.Beside)
		}
	}
	previous := f.choices
	f.choices = map[choiceKey]*choice{}
	for _, service := range f.config.Services {
		if service.Forwarding != config.ForwardDirect {
			continue
		}
		planned := direct.Service{Policy: policies[service.Balance]}
		for _, share := range f.options.Balancer.Shares(service.Name) {
			key := choiceKey{service.Name, share.Address}
			f.choices[key] = cmp.Or(previous[key], &choice{})
			planned.Choices = append(planned.Choices, f.planChoice(service, share, f.choices[key]))
		}
		s.Services[service.Name] = planned
	}
	return s
}

func (f *Forwarder) planChoice(service config.Service, share balancer.Share, c *choice) direct.Choice {
	planned := direct.Choice{Backend: share.Address, Weight: share.Weight, Hash: share.Hash}
	now := time.Now()
	owner, open, heard := f.owner(service.Name, share.Address), 0, now
	if owner != nil {
		for _, vip := range service.Addresses {
			address := netip.AddrPortFrom(vip, service.Port.First)
			if e, _ := owner.report.endpoint(address); f.answers(owner) && e.Accepts && e.Proven {
				planned.Direct = append(planned.Direct, vip)
			}
			if owner.isAttended() {
				open, heard = open+owner.open(address), owner.heard
			}
		}
		if owner != f.self {
			planned.Node = owner.address
		}
	}
	f.readUsage(choiceKey{service.Name, share.Address}, c, owner == f.self)
	planned.Base = c.load.update(now, c.usage.Load, heard, int32(open+share.Relayed))
	return planned
}

func (f *Forwarder) readUsage(key choiceKey, c *choice, isOwn bool) {
	before, wasKnown := c.usage, c.known
	if c.usage, c.known = f.kernel.Load().Usage(key.service, key.backend); !wasKnown || !c.known {
		c.load = loadEstimate{} // its place in the kernel may have another backend's old count
		return
	}
	if c.usage.Failures != before.Failures {
		c.misses += c.usage.Failures - before.Failures
		f.options.Services.ConnectFailed(key.service, key.backend)
	}
	if c.usage.Handshakes != before.Handshakes {
		c.misses, f.connected = 0, time.Now()
		f.served.Add(1)
		arrival := cluster.Arrival{From: c.usage.Latest.Client.Addr()}
		// Any client shows that this node is on the LAN. Only one that passed its firewall, on the relay's port, speaks for the service.
		if to := c.usage.Latest.Destination; isOwn && to.Port() == key.backend.Port() && !f.options.HasPrivatePort() {
			arrival.Service, arrival.VIP = key.service, to.Addr()
		}
		f.cluster.Arrived(arrival)
	}
}

// owner returns the one node that says that a backend is its own, or nil.
func (f *Forwarder) owner(service string, backend netip.AddrPort) *peer {
	owners := slices.DeleteFunc(f.everyone(), func(p *peer) bool {
		return p.gone || !slices.ContainsFunc(p.report.Endpoints, func(e Endpoint) bool { return e.Service == service && slices.Contains(e.Backend, backend) })
	})
	if len(owners) > 1 {
		owners = slices.DeleteFunc(owners, func(p *peer) bool { return !p.isFresh() })
	}
	if len(owners) != 1 {
		return nil
	}
	return owners[0]
}
