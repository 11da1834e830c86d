package failover

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/daemon/forwarding"
	"github.com/cpvip/cpvip/vip"
)

// seat implements cluster.Seat: the host has the addresses, the steering their
// ports, and the balancer their clients.
type seat struct {
	host     *vip.Host
	vips     []netip.Addr
	balancer *balancer.Balancer
	// forwarder has the clients that do not pass the balancer.
	forwarder *forwarding.Forwarder
	// steering is nil where the balancer binds the VIPs itself.
	steering *vip.Steering
	logger   *zap.Logger
	moved    func(holding bool)

	held bool
	// places are where the VIPs go, for the data path, which must not wait for the host's lock.
	places atomic.Pointer[[]vip.Place]
	// unsteered are connections that reached the local apiserver while no daemon was steering.
	unsteered atomic.Pointer[[]vip.Connection]
}

func (s *seat) forCluster() cluster.Seat {
	return cluster.Seat{
		Changed: s.host.Changed(), Link: s.link, Sightings: s.sightings, NeighborMAC: s.host.NeighborMAC,
		Hold: s.hold, Release: s.release, Evict: s.evict,
		Probe: s.host.Probe, Announce: s.host.Announce, AnnounceByReply: s.host.AnnounceByReply,
		Clients: s.clients, ClientCounts: s.clientCounts, Wake: s.wake,
	}
}

func (s *seat) steer(ports []vip.Ports) error {
	if s.steering == nil {
		return nil
	}
	return s.steering.SetPorts(ports)
}

func (s *seat) switchSteering(on bool) error {
	if s.steering == nil {
		return nil
	}
	return s.steering.Switch(on)
}

func (s *seat) link() cluster.Link {
	seen := s.host.Link()
	s.places.Store(&seen.Places)
	link := cluster.Link{Up: seen.Problem == nil, Leased: seen.Leased, Foreign: seen.Foreign.IsValid()}
	link.PeersElsewhere = len(seen.Places) > 0 && seen.Places[0].PeersElsewhere
	for i, place := range seen.Places {
		if place.Indirect {
			link.Indirect = append(link.Indirect, s.vips[i])
		}
		link.MACs, link.Addresses = append(link.MACs, place.MAC), append(link.Addresses, place.Address)
	}
	return link
}

func (s *seat) sightings() (sightings []cluster.Sighting) {
	for _, sighting := range s.host.Sightings() {
		sightings = append(sightings, cluster.Sighting(sighting))
	}
	return sightings
}

// hold steers first, so that no client reaches the local apiserver unbalanced.
func (s *seat) hold() error {
	if err := s.switchSteering(true); err != nil {
		return err
	}
	adopting := !s.held && s.host.Link().Leased > 0
	s.forwarder.Hold(true)
	if err := s.host.Hold(); err != nil {
		s.forwarder.Hold(s.held)
		return errors.Join(err, s.switchSteering(s.held))
	}
	s.setHeld(true)
	if adopting {
		unsteered, err := s.host.Connections()
		s.unsteered.Store(&unsteered)
		s.warnOfTimeouts(err)
	}
	return nil
}

// release first resets the connections that cannot be reset once the address is gone:
// clients on this host, whose source is the VIP, and other programs' connections.
func (s *seat) release() error {
	if s.held {
		s.balancer.ResetBecause("vip-moved", func(flow balancer.Flow) bool { return s.isVIP(flow.Client) })
		relayed := map[netip.AddrPort]bool{}
		for _, flow := range s.balancer.Flows() {
			relayed[flow.Client] = s.isVIP(flow.Destination)
		}
		s.warnOfTimeouts(s.host.Reset(func(c vip.Connection) bool { return !relayed[c.Remote] }))
	}
	defer s.setHeld(false)
	defer s.forwarder.Hold(false)
	s.unsteered.Store(nil)
	return s.host.Release()
}

func (s *seat) setHeld(held bool) {
	if s.held != held {
		s.held = held
		s.moved(held)
	}
}

func (s *seat) evict() {
	s.balancer.ResetBecause("vip-moved", func(flow balancer.Flow) bool { return s.isVIP(flow.Destination) })
	// This catches the local clients that connected during release.
	s.warnOfTimeouts(errors.Join(s.host.Reset(func(vip.Connection) bool { return true }), s.switchSteering(false)))
}

// warnOfTimeouts logs the failure of a step that only saves clients a timeout, and that some kernels do not support.
func (s *seat) warnOfTimeouts(err error) {
	if err != nil {
		s.logger.Warn("some clients of the VIP may have to wait for a timeout", zap.Error(err))
	}
}

func (s *seat) clients() (clients []cluster.Connection) {
	add := func(local, remote netip.AddrPort) {
		if s.isVIP(local) && !s.isVIP(remote) {
			clients = append(clients, cluster.Connection{Local: local, Remote: remote})
		}
	}
	for _, flow := range s.balancer.Flows() {
		add(flow.Destination, flow.Client)
	}
	for _, c := range s.forwarder.LocalClients() {
		add(c.Destination, c.Client)
	}
	if unsteered := s.unsteered.Load(); unsteered != nil {
		for _, connection := range *unsteered {
			add(connection.Local, connection.Remote)
		}
	}
	return clients
}

// clientCounts leaves the balancer's remote clients to noteArrival, which can tell them from pods.
func (s *seat) clientCounts() (generation, remote uint64) {
	generation, remote = s.forwarder.ClientCounts()
	return generation + s.balancer.Generation(), remote
}

func (s *seat) wake(ctx context.Context, clients []cluster.Connection) int {
	clients = s.forwarder.PrepareToWake(clients)
	connections := make([]vip.Connection, len(clients))
	for i, client := range clients {
		connections[i] = vip.Connection(client)
	}
	return s.host.Wake(ctx, connections)
}

func (s *seat) isVIP(end netip.AddrPort) bool { return slices.Contains(s.vips, end.Addr()) }
