package balancer

import (
	"net/netip"
	"time"

	"github.com/cpvip/cpvip/balancer/internal/pool"
)

// External is for a program that also takes clients to the backends in a way of its own. The
// balancer stays the one place that weighs the backends and counts their clients: see Shares and
// CountExternal. Either function may be nil. Neither may block or call the Balancer.
type External struct {
	// Prefer returns the backend to try first for a client, or the zero value. It is called from the data path.
	Prefer func(Flow) netip.AddrPort
	// Evict is asked to reset external connections, where the balancer would reset its own.
	Evict func(Eviction)
}

// Eviction asks for up to Count connections of a backend to be reset, the quietest first.
type Eviction struct {
	Service string
	Backend netip.AddrPort
	Count   int
	// MinAge spares younger connections.
	MinAge time.Duration
	// Reason is as in Closed.
	Reason string
}

// SetExternal replaces the functions.
func (b *Balancer) SetExternal(external External) { b.external.Store(&external) }

// Share is a backend that new clients go to.
type Share struct {
	Address netip.AddrPort
	// Weight is lower during slow start.
	Weight float64
	// Hash stands for it in the Source policy.
	Hash uint64
	// Relayed counts its connections that are not external, and the attempts at one.
	Relayed int
}

// Shares returns the best of a service's backends. It returns none if no backend serves, or if one
// is dropping its clients. Those clients need the balancer, which tries one backend after another.
func (b *Balancer) Shares(service string) (shares []Share) {
	if s := b.routes.Load().named(service); s != nil {
		for _, share := range s.pool.Shares(policies[s.spec.Load().Policy], clock()) {
			shares = append(shares, Share(share))
		}
	}
	return shares
}

// Tally counts one backend's external connections.
type Tally struct {
	Open int
	// The rest are since the last Tally, and are as in BackendSnapshot.
	Opened, Sent, Received, Heard, Drops uint64
}

// CountExternal adds to the counts of a service's backends. A backend that is left out has no external connection.
func (b *Balancer) CountExternal(service string, tallies map[netip.AddrPort]Tally) {
	s := b.routes.Load().named(service)
	if s == nil {
		return
	}
	converted, open := make(map[netip.AddrPort]pool.Tally, len(tallies)), 0
	for address, tally := range tallies {
		converted[address], open = pool.Tally(tally), open+tally.Open
	}
	s.external.Store(int64(open))
	if s.pool.CountExternal(converted) {
		b.changed.Notify()
	}
}

func (l *loop) preferred(c *conn) netip.AddrPort {
	if prefer := l.external.Load().Prefer; prefer != nil && !c.dial.triedBackend {
		return prefer(c.flow())
	}
	return netip.AddrPort{}
}

func (b *Balancer) evictExternal(s *service, backend *pool.Backend, eviction Eviction) {
	if evict := b.external.Load().Evict; evict != nil && eviction.Count > 0 && backend.External.Load() > 0 {
		eviction.Service, eviction.Backend = s.name, backend.Address
		evict(eviction)
	}
}
