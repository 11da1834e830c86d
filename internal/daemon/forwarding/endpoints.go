package forwarding

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/cpvip/cpvip/internal/backends"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/direct"
	"github.com/cpvip/cpvip/vip"
)

// endpoint is a service's port on one VIP, with this node's own backend for it.
type endpoint struct {
	service string
	// configured is false for one that is kept only for its flows.
	configured bool
	// wanted is when it was last configured. Flows from just before may be in no report yet.
	wanted time.Time
	// backend has the addresses of the own backend, the one in use first. server is the one in the VIP's family.
	backend []netip.AddrPort
	server  netip.AddrPort
	drained bool
	counts  Counts
}

func (f *Forwarder) placeOf(address netip.Addr) (vip.Place, bool) {
	if i := slices.Index(f.config.VIPs, address); i >= 0 && i < len(f.view.places) {
		return f.view.places[i], true
	}
	return vip.Place{}, false
}

// updateEndpoints follows the config, the backends and the kernel's counters. It needs mu.
func (f *Forwarder) updateEndpoints() {
	f.readTotals()
	for _, e := range f.endpoints {
		e.configured = false
	}
	for _, s := range f.config.Services {
		if s.Forwarding != config.ForwardDirect {
			continue
		}
		for _, ip := range s.Addresses {
			address := netip.AddrPortFrom(ip, s.Port.First)
			e := cmp.Or(f.endpoints[address], &endpoint{})
			f.endpoints[address], e.service, e.configured, e.wanted = e, s.Name, true, time.Now()
			place, _ := f.placeOf(ip)
			e.chooseServer(f.view.backends[s.Name], ip, place)
		}
	}
	maps.DeleteFunc(f.endpoints, func(address netip.AddrPort, e *endpoint) bool {
		return time.Since(e.wanted) > direct.Lifetime && e.counts.Open == 0 &&
			!slices.ContainsFunc(f.others(), func(p *peer) bool { return p.open(address) > 0 })
	})
}

// chooseServer keeps the server of a backend that has gone, for its flows. The kernel cannot send a client to loopback.
func (e *endpoint) chooseServer(all []backends.Backend, address netip.Addr, place vip.Place) {
	i := slices.IndexFunc(all, func(b backends.Backend) bool { return b.Own && !b.Address.Addr().IsLoopback() })
	if e.drained = i < 0 || all[i].Drained; i < 0 {
		return
	}
	b := all[i]
	e.backend, e.server = []netip.AddrPort{b.Address}, netip.AddrPort{}
	for _, host := range b.Host {
		if host != b.Address.Addr() {
			e.backend = append(e.backend, netip.AddrPortFrom(host, b.Address.Port()))
		}
	}
	// A server that is known in one family only most often listens in both. The kernel looks, for each client.
	candidates := append(slices.Clone(b.Host), place.Address)
	// Replies are routed by the server's address, so it must be the one that is routed like the VIP.
	if place.SourceRouted {
		candidates = slices.Insert(candidates, 0, place.Address)
	}
	if j := slices.IndexFunc(candidates, func(a netip.Addr) bool { return a.BitLen() == address.BitLen() }); j >= 0 {
		e.server = netip.AddrPortFrom(candidates[j], b.Address.Port())
	}
}

func (f *Forwarder) accepts(e *endpoint) bool {
	return e.configured && e.server.IsValid() && !e.drained && !f.stopping && f.problem == nil
}

func (f *Forwarder) readTotals() {
	kernel := f.kernel.Load()
	if kernel == nil {
		return
	}
	for address, t := range kernel.Totals() {
		e := f.endpoints[address]
		if e == nil {
			continue
		}
		c := &e.counts
		f.outbox.listIsStale = f.outbox.listIsStale || t.Opened > 0 || t.Open != c.Open
		c.Open, c.Opened, c.Drops = t.Open, c.Opened+t.Opened, c.Drops+t.Dropped
		c.Sent, c.Received, c.Heard = c.Sent+t.Sent, c.Received+t.Received, c.Heard+t.Heard
		f.options.Unlogged(t.Unlogged)
	}
}

func (f *Forwarder) sortedEndpoints() []netip.AddrPort {
	return slices.SortedFunc(maps.Keys(f.endpoints), netip.AddrPort.Compare)
}
