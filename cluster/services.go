package cluster

import (
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/cpvip/cpvip/cluster/internal/election"
	"github.com/cpvip/cpvip/cluster/internal/membership"
)

// Service is a port, or a range of them, that clients use on some of the VIPs.
type Service struct {
	Name                string
	VIPs                []netip.Addr
	FirstPort, LastPort uint16
	// Local means that the holder's own server takes the clients, with no balancer between. A standby then checks
	// it by a handshake that the server never sees, and the VIPs leave a node without a backend much sooner.
	Local bool
}

// ServiceState says whether a service's clients are served.
type ServiceState struct {
	// Reached means that a standby has just connected to the holder's balancer through
	// the VIPs. Unreachable means that standbys cannot, and no client does.
	Reached, Unreachable bool
	// Unconfirmed means that neither is known, although a standby should have tried.
	Unconfirmed bool
}

// catalog adds to the services the paths that standbys check.
type catalog struct {
	membership.Catalog
	paths []election.Path
	// targets has an entry for each of paths.
	targets []*target
}

// target is where a path is checked.
type target struct {
	membership.Service
	vip netip.Addr
	// offset moves to the next port of a range after a miss, since another program may be using one of them.
	offset atomic.Uint32
}

func (t *target) address() netip.AddrPort {
	ports := uint32(max(t.LastPort, t.FirstPort)-t.FirstPort) + 1
	return netip.AddrPortFrom(t.vip, t.FirstPort+uint16(t.offset.Load()%ports))
}

func newCatalog(services []Service, vips []netip.Addr) *catalog {
	converted := make([]membership.Service, len(services))
	for i, service := range services {
		converted[i] = membership.Service(service)
	}
	c := &catalog{Catalog: membership.NewCatalog(converted, vips)}
	for i, service := range c.Services {
		for vip, address := range vips {
			if slices.Contains(service.VIPs, address) {
				c.paths = append(c.paths, election.Path{Service: i, VIP: vip, Range: service.LastPort > service.FirstPort, Local: service.Local})
				c.targets = append(c.targets, &target{Service: service, vip: address})
			}
		}
	}
	return c
}

// SetServing says whether this node has a serving backend for every service, or
// for none. A holder that has none, for ten seconds in which a peer has, hands over.
func (n *Node) SetServing(serving bool) { n.setBackends(membership.Backends{All: serving}) }

// SetBackends is SetServing for each of Settings.Services, by name. A service that is left out
// counts as unknown, and the node then accepts no handover. The VIPs move to a node that serves all
// that the holder does and more, and such nodes come first as successors.
func (n *Node) SetBackends(serving map[string]bool) {
	byName := map[string]bool{}
	maps.Copy(byName, serving)
	n.setBackends(membership.Backends{ByName: byName})
}

func (n *Node) setBackends(next membership.Backends) {
	if !n.backends.Swap(&next).Equal(next) {
		n.loop.invalidateView()
	}
}

func (c *catalog) states(state election.State) map[string]ServiceState {
	states := make(map[string]ServiceState, len(c.Names))
	for i, name := range c.Names {
		unreachable := state.Reach.Unreachable.Has(i)
		states[name] = ServiceState{Reached: state.Reach.Reached.Has(i) && !unreachable, Unreachable: unreachable, Unconfirmed: state.Unconfirmed.Has(i)}
	}
	return states
}
