package membership

import (
	"net/netip"

	"github.com/cpvip/cpvip/internal/gossip"
	"github.com/cpvip/cpvip/internal/resolve"
)

// Saved is what a suspended membership passes to the next program. It is a format between releases.
type Saved struct {
	Self    netip.Addr
	Members []SavedMember
	Names   resolve.Saved
}

// SavedMember is another node.
type SavedMember struct {
	Address netip.Addr
	Meta    gossip.Meta
	Alive   bool
}

// Suspend returns what this node knows, and makes Run end without leaving. The
// others then notice nothing, if the next program joins within a second or two.
func (m *Membership) Suspend() Saved {
	m.suspended.Store(true)
	m.mu.Lock()
	defer m.mu.Unlock()
	saved := Saved{Self: m.self, Names: m.resolver.Save()}
	for _, member := range m.known {
		saved.Members = append(saved.Members, SavedMember{member.Address, member.Meta, member.Alive})
	}
	return saved
}

// Resume takes over from a suspended membership. Call it before Start.
func (m *Membership) Resume(saved Saved) {
	m.self = saved.Self
	m.resolver.Restore(saved.Names)
	for _, member := range saved.Members {
		m.known[member.Address] = Member{Address: member.Address, Meta: member.Meta, Alive: member.Alive, restored: true}
	}
}
