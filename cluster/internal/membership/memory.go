package membership

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/cpvip/cpvip/internal/gossip"
)

// Memory is what a node keeps of its cluster from one run to the next. It is a format between releases.
type Memory struct {
	VIPs   []netip.Addr          `json:"vip"`
	Label  netip.Addr            `json:"label"`
	Roster []gossip.MemberRecord `json:"members"`
	// Peers are the members that were among the configured peers.
	Peers []netip.Addr `json:"peers,omitempty"`
}

// Memory returns what should be saved now.
func (m *Membership) Memory() Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Memory{m.options.VIPs, *m.label.Load(), m.roster.records(), slices.SortedFunc(maps.Keys(m.wasListed), netip.Addr.Compare)}
}

// Remember adds what an earlier run knew, unless that had none of this node's VIPs. It may be called before or during Run.
func (m *Membership) Remember(memory Memory) {
	if !slices.ContainsFunc(memory.VIPs, func(vip netip.Addr) bool { return slices.Contains(m.options.VIPs, vip) }) {
		return
	}
	if memory.Label.IsValid() && m.rememberedLabel.CompareAndSwap(nil, &memory.Label) && !m.Gossiping() {
		m.label.Store(&memory.Label)
	}
	m.mu.Lock()
	m.roster.merge(shifted(memory.Roster, 0, time.Now()))
	for _, host := range memory.Peers {
		m.wasListed[host] = true
	}
	m.mu.Unlock()
	m.Refresh()
}
