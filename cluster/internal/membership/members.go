package membership

import (
	"cmp"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/cpvip/cpvip/internal/gossip"
)

// Member is a node of the cluster, or a peer that has never joined.
type Member struct {
	// Address is unset for a peer whose name does not resolve.
	Address netip.Addr
	Meta    gossip.Meta
	Alive   bool
	// JoinErr is why the latest attempt to reach a missing member failed.
	JoinErr error
	// Peer means that it is among the configured peers.
	Peer bool
	// Lapsed means that it was forgotten, or that neither it nor a backend on it has been seen for a while.
	Lapsed bool

	// restored means that only the last program or session has been in contact with it.
	restored bool
}

// Others returns the members that have an address, apart from this node.
func (m *Membership) Others() []Member {
	self, members := m.Members()
	return slices.DeleteFunc(members, func(e Member) bool { return e.Address == self || !e.Address.IsValid() })
}

// memberTable has the nodes that are in the cluster, and those that should be.
type memberTable struct {
	mu   sync.Mutex
	self netip.Addr
	own  gossip.Meta
	// peers are the configured ones, in order.
	peers  []peer
	known  map[netip.Addr]Member
	roster roster
	// wasListed has the nodes that were among the peers when they were last seen, or since.
	wasListed map[netip.Addr]bool
	clockRead time.Time
}

// Meta returns what this node tells the others about itself.
func (t *memberTable) Meta() gossip.Meta {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.own
}

func (t *memberTable) changeOwn(change func(*gossip.Meta)) (changed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.own
	change(&t.own)
	return t.own != before
}

// moveTo starts over at a new address, where no member is known yet.
func (t *memberTable) moveTo(self netip.Addr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.self != self {
		t.self = self
		clear(t.known)
	}
	t.roster.join(self, t.own, time.Now())
}

func (t *memberTable) setPeers(peers []peer) (changed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	changed = !reflect.DeepEqual(peers, t.peers)
	t.peers = peers
	return changed
}

func (t *memberTable) setAlive(address netip.Addr, meta gossip.Meta) (joined bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if address == t.self {
		return false
	}
	before, now := t.known[address], time.Now()
	t.known[address] = Member{Address: address, Meta: meta, Alive: true}
	if !before.Alive || before.Meta.Boot != meta.Boot || before.Meta.Release != meta.Release {
		t.roster.join(address, meta, now)
		// Otherwise it would seem to have come after the others were last seen.
		for host := range t.roster {
			if t.isAlive(host) {
				t.roster.see(host, now, 0)
			}
		}
	}
	return !before.Alive
}

func (t *memberTable) isAlive(host netip.Addr) bool { return host == t.self || t.known[host].Alive }

// setMissing returns the member's record, which is invalid if it was not alive.
func (t *memberTable) setMissing(address netip.Addr) gossip.MemberRecord {
	t.mu.Lock()
	defer t.mu.Unlock()
	member := t.known[address]
	if !member.Alive {
		return gossip.MemberRecord{}
	}
	member.Alive, member.restored = false, false
	t.known[address] = member
	t.roster.see(address, time.Now(), 0)
	return t.roster[address]
}

// doubtAll has each live member joined again.
func (t *memberTable) doubtAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for address, member := range t.known {
		member.restored = member.Alive
		t.known[address] = member
	}
}

func (t *memberTable) isRestored(address netip.Addr) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.known[address].restored
}

func (t *memberTable) setJoinError(address netip.Addr, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if member, known := t.known[address]; !member.Alive && (known || t.isListed(address)) {
		member.Address, member.JoinErr = address, err
		t.known[address] = member
	}
}

func (t *memberTable) isListed(address netip.Addr) bool {
	return slices.ContainsFunc(t.peers, func(p peer) bool { return slices.Contains(p.addresses, address) })
}

// Members returns this node's address, and all members including this node:
// first the peers in their configured order, then the rest by name.
func (t *memberTable) Members() (self netip.Addr, members []Member) {
	t.mu.Lock()
	defer t.mu.Unlock()
	rest := maps.Clone(t.known)
	rest[t.self] = Member{Address: t.self, Meta: t.own, Alive: true}
	for _, p := range t.peers {
		address, resolved := t.addressOf(p)
		member, known := rest[address]
		switch {
		case !resolved:
			members = append(members, Member{Meta: gossip.Meta{Name: p.name}, Peer: true})
		case known || !slices.ContainsFunc(members, func(e Member) bool { return e.Address == address }):
			member.Address, member.Meta.Name, member.Peer = address, cmp.Or(member.Meta.Name, p.name), true
			members = append(members, member)
			delete(rest, address)
		}
	}
	for address, member := range rest {
		member.Lapsed = !member.Alive && t.hasLapsed(address)
		rest[address] = member
	}
	return t.self, append(members, slices.SortedFunc(maps.Values(rest), func(a, b Member) int {
		return cmp.Or(cmp.Compare(a.Meta.Name, b.Meta.Name), a.Address.Compare(b.Address))
	})...)
}

// addressOf picks the address that a peer gossips from, or most likely will.
func (t *memberTable) addressOf(p peer) (address netip.Addr, resolved bool) {
	if p.local {
		return t.self, true
	}
	for _, wanted := range []func(netip.Addr) bool{
		func(a netip.Addr) bool { return t.known[a].Alive },
		func(a netip.Addr) bool { return a.Is4() == t.self.Is4() },
		netip.Addr.IsValid,
	} {
		if i := slices.IndexFunc(p.addresses, wanted); i >= 0 {
			return p.addresses[i], true
		}
	}
	return netip.Addr{}, false
}
