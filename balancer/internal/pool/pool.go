// Package pool decides which backend gets a client, and which should lose
// some. It has no clock and no socket: times are readings of the caller's
// monotonic clock.
package pool

import (
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Tier ranks backends. A client goes to the lowest tier that is left.
type Tier uint8

// The tiers, best first.
const (
	Ready Tier = iota
	Unverified
	ReadyBackup
	UnverifiedBackup
	// Dropping is no member's tier. Pick puts a serving backend there while it drops its clients.
	Dropping
	Unready
	UnreadyBackup
	Drained
	Refusing
	Silent
	DrainedDown

	// Serving is the last tier that counts as serving.
	Serving = UnverifiedBackup
	// Any is the last tier.
	Any = DrainedDown
)

// LastComparable returns the last tier that is about as good as t.
func (t Tier) LastComparable() Tier {
	if t.ready() {
		return t + 1
	}
	return t
}

func (t Tier) ready() bool { return t == Ready || t == ReadyBackup }

// Member describes a backend to Set.
type Member struct {
	Address netip.AddrPort
	Weight  int
	Tier    Tier
	// Answers, Silent and Broken are what its checks say, whatever its tier.
	Answers, Silent, Broken bool
	// FullyChecked says that its check would notice if it dropped its clients.
	FullyChecked bool
}

// Backend is one server and its counters, which the caller keeps.
type Backend struct {
	Address netip.AddrPort
	// Load counts its connections and the attempts at one; Open only the former.
	// Both include External, which are those that Pick did not place.
	Load, Open, External                                              atomic.Int64
	Total, Failures, Sent, Received, Heard, Exhaustions, Loops, Drops atomic.Uint64
	// These are when the last failure report, the shortage of source ports and the value of Local expire.
	ReportedUntil, ExhaustedUntil, LocalUntil atomic.Int64
	Local                                     atomic.Bool
	// Failing says that the last client sent to it had to go elsewhere.
	Failing     atomic.Bool
	dropsInARow atomic.Int64

	// The pool's lock guards the rest.
	member Member
	hash   uint64
	turn   float64 // when it is next due, on the pool's virtual clock
	ramp   ramp
	drops  drops
	// since is when it last became, or ceased to be, ready or broken.
	since time.Duration
}

// Pool is the backends of one service.
type Pool struct {
	slowStart time.Duration

	mu          sync.Mutex
	backends    []*Backend
	totalWeight int
	// known also has removed backends that still have clients, in case they return.
	known       map[netip.AddrPort]*Backend
	clock       float64
	served      bool
	firstServed time.Duration
	// answers says that some member passes its check, and answersSince since when.
	answers      bool
	answersSince time.Duration
	lastSilenced *Backend
	silencedAt   time.Duration
}

// New returns an empty pool, in which a returning backend takes slowStart to reach its full share.
func New(slowStart time.Duration) *Pool {
	return &Pool{slowStart: slowStart, known: map[netip.AddrPort]*Backend{}}
}

// Set replaces the members, and reports whether that changed anything. Of two
// with one address, the first counts.
func (p *Pool) Set(members []Member, now time.Duration) (changed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	backends := make([]*Backend, 0, len(members))
	listed := make(map[netip.AddrPort]bool, len(members))
	p.totalWeight = 0
	for _, m := range members {
		if listed[m.Address] {
			continue
		}
		listed[m.Address] = true
		m.Weight = max(m.Weight, 1)
		p.totalWeight += m.Weight
		b := p.known[m.Address]
		if b == nil {
			b = &Backend{Address: m.Address, hash: hashBackend(m.Address), member: Member{Tier: Any}}
			p.known[m.Address] = b
		}
		if m.Tier <= Serving && b.member.Tier > Serving {
			p.beginServing(b, now)
		}
		if m.Broken != b.member.Broken || m.Tier.ready() != b.member.Tier.ready() {
			b.since = now
		}
		if m.FullyChecked {
			b.Served()
		}
		changed = changed || b.member != m
		b.member = m
		backends = append(backends, b)
	}
	for address, b := range p.known {
		if listed[address] {
			continue
		}
		b.member = Member{Tier: Any}
		if b.Load.Load() == 0 {
			delete(p.known, address)
		}
	}
	changed = changed || !slices.Equal(backends, p.backends)
	p.backends = backends
	if !p.answers {
		p.answersSince = now
	}
	p.answers = slices.ContainsFunc(backends, func(b *Backend) bool { return b.member.Answers })
	return changed
}

// Backends returns the members in order. The caller must not change the slice.
func (p *Pool) Backends() []*Backend {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.backends
}
