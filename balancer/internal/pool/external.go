package pool

import (
	"net/netip"
	"slices"
	"time"
)

// Share is a backend that new clients go to.
type Share struct {
	Address netip.AddrPort
	Weight  float64
	Hash    uint64
	Relayed int
}

// Shares returns the backends among which Pick would choose, if they all serve and none is dropping.
func (p *Pool) Shares(policy Policy, now time.Duration) (shares []Share) {
	if slices.ContainsFunc(p.Backends(), p.isDroppingMember) {
		return nil
	}
	for _, s := range p.shares(now) {
		if policy == Source {
			s.ramped = s.weight
		}
		shares = append(shares, Share{s.backend.Address, s.ramped, s.backend.hash, int(s.backend.Load.Load() - s.backend.External.Load())})
	}
	return shares
}

func (p *Pool) isDroppingMember(b *Backend) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return b.Dropping() && b.member.Tier <= Serving
}

// Tally counts the connections of a backend that Pick did not place.
type Tally struct {
	Open                                 int
	Opened, Sent, Received, Heard, Drops uint64
}

// CountExternal replaces each backend's External, adds the rest, and reports whether one has its first connection.
func (p *Pool) CountExternal(tallies map[netip.AddrPort]Tally) (first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for address, b := range p.known {
		t := tallies[address]
		change := int64(t.Open) - b.External.Swap(int64(t.Open))
		b.Load.Add(change)
		first = b.Open.Add(change) == change && change > 0 || first
		b.Total.Add(t.Opened)
		b.Sent.Add(t.Sent)
		b.Received.Add(t.Received)
		b.Heard.Add(t.Heard)
		if b.member.FullyChecked {
			continue
		}
		b.Drops.Add(t.Drops)
		// A client that is still there may yet be dropped, so only one that was answered or has left ends a run.
		if t.Opened > t.Drops && (t.Received > 0 || t.Opened > t.Drops+uint64(max(change, 0))) {
			b.Served()
		} else if t.Drops > 0 {
			b.dropsInARow.Add(int64(t.Drops))
			b.drops.several = true
		}
	}
	return first
}
