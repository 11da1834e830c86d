package pool

import (
	"encoding/binary"
	"math"
	"net/netip"
	"slices"
	"time"
)

// Policy is how a backend is chosen within a tier.
type Policy int

// The policies.
const (
	LeastConn Policy = iota
	RoundRobin
	Source
)

// Request asks for a backend.
type Request struct {
	Policy Policy
	Client netip.Addr
	// Worst is the last tier that is acceptable.
	Worst Tier
	Skip  []*Backend
	// Prefer wins within its tier.
	Prefer netip.AddrPort
	Now    time.Duration
}

// Pick returns the best backend and its tier, or nil. It adds one to the
// backend's Load, which the caller takes off again.
func (p *Pool) Pick(r Request) (*Backend, Tier) {
	var client uint64
	if r.Policy == Source {
		client = hashIP(r.Client)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var best *Backend
	var bestCost float64
	tier := r.Worst
	for _, b := range p.backends {
		own := p.tierFor(b, &r)
		if own > tier || slices.Contains(r.Skip, b) {
			continue
		}
		var cost float64
		switch r.Policy {
		case LeastConn:
			cost = float64(b.Load.Load()) / b.weight(r.Now)
		case Source:
			// No slow start here: it would move clients between backends, and differently on each node.
			cost = distance(client, b.hash) / float64(b.member.Weight)
		case RoundRobin:
		}
		if b.Address == r.Prefer {
			cost = -1
		}
		if best == nil || own < tier || cost < bestCost || cost == bestCost && b.turn < best.turn {
			best, bestCost, tier = b, cost, own
		}
	}
	if best != nil {
		// Start-time fair queueing: backends take turns by weight, and gain no credit while they are down.
		p.clock = max(p.clock, best.turn)
		best.turn = p.clock + 1/best.weight(r.Now)
		best.Load.Add(1)
		best.drops.skipped = 0
	}
	return best, tier
}

// HasOther reports whether a client of b could go to another backend that
// serves, or that is at least no worse.
func (p *Pool) HasOther(b *Backend) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.backends, func(other *Backend) bool {
		return other != b && other.member.Tier <= max(b.member.Tier, Serving)
	})
}

// distance is the exponentially distributed score of weighted rendezvous
// hashing. Nodes of different releases must agree on it, so it never changes.
func distance(client, backend uint64) float64 {
	uniform := float64(mix(client^backend)>>11+1) / (1 << 53)
	return -math.Log(uniform)
}

func hashIP(ip netip.Addr) uint64 {
	raw := ip.As16()
	return mix(mix(binary.BigEndian.Uint64(raw[:8])) ^ binary.BigEndian.Uint64(raw[8:]))
}

func hashBackend(address netip.AddrPort) uint64 {
	return mix(hashIP(address.Addr()) + uint64(address.Port()) + 1)
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
