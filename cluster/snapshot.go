package cluster

import (
	"net/netip"
	"time"

	"github.com/cpvip/cpvip/cluster/internal/election"
	"github.com/cpvip/cpvip/cluster/internal/membership"
	"github.com/cpvip/cpvip/internal/gossip"
)

// Snapshot is the cluster as one node sees it.
type Snapshot struct {
	// Address is this node's own; unset until the host has one.
	Address netip.Addr
	Holding bool
	// Holder is unset while no member is known to hold the VIPs.
	Holder       Member
	HolderSince  time.Time
	HolderReason string
	// HolderSilent means that the holder's heartbeats do not arrive.
	HolderSilent bool
	// Services has an entry for each of Settings.Services.
	Services map[string]ServiceState
	// ProbesAnswered and ProbesDropped say what the network has been found to do with ARP or NDP probes.
	ProbesAnswered, ProbesDropped bool
	// Blocked means that a VIP is in use by something that is not known to be a member.
	Blocked bool
	// Members are in order of succession, and include this node.
	Members []Member
	// Former are the nodes that have left, were replaced or were forgotten, in the last week or so.
	Former   []Member
	Problems []Problem

	// ClientsToWake is how many of the holder's connections this node would reset if it took over.
	ClientsToWake int
	// Transitions counts each time that this node took or released the VIPs.
	Transitions  uint64
	ClientsWoken uint64
	// Dropped counts the gossip that could not be used, by reason.
	Dropped map[string]uint64
}

// Member is a node of the cluster, or a peer that should be one.
type Member struct {
	// Name is taken from Settings.Peers for a peer that has never joined.
	Name string
	// Address is unset for a peer whose name does not resolve.
	Address             netip.Addr
	Alive, Drained      bool
	Version, ConfigHash string
	// SharedConfigHash is empty for a member whose release does not send one.
	SharedConfigHash string
	// NoBackend names the services for which it reaches no serving backend, and
	// Unreachable those that others could not connect to when it held the VIPs.
	NoBackend, Unreachable []string
	// Unsteady means that it recently lost its link or kept restarting.
	Unsteady bool
	// Peer means that it is among Settings.Peers.
	Peer bool
	// Lapsed means that it was forgotten, or that neither it nor a backend on it has been seen for
	// 15 minutes. Its address may be another machine's by now. See Node.NoteServing.
	Lapsed bool
	// LacksVIPs has those of this node's VIPs that it does not have, while they are being changed.
	// ExtraVIPs means that it has others besides.
	LacksVIPs []netip.Addr
	ExtraVIPs bool
	// Route is what it announces on a routed network, such as RouteBackup. It is empty on a LAN.
	Route string
}

// Snapshot returns what this node knows now.
func (n *Node) Snapshot() Snapshot {
	assumed := n.loop.assumed.Load()
	state, catalog := n.loop.stateAndCatalog()
	self, members := n.members.Members()
	s := Snapshot{
		Address: self, Holding: state.Holding,
		Transitions: state.Transitions, ClientsWoken: n.clients.woken.Load(), Dropped: n.members.Drops.Counts(),
		Services: catalog.states(state), ProbesAnswered: state.ProbeHandling.Answers || assumed, ProbesDropped: state.ProbeHandling.Drops,
	}
	if !state.Holding {
		s.ClientsToWake = n.clients.count()
	}
	holder := state.Holder
	if holder.IsValid() {
		s.Holder = Member{Name: state.HolderName, Address: holder}
		s.HolderSince, s.HolderReason = time.Now().Add(state.HolderSince-clock()).Round(time.Second), state.HolderReason
	}
	for _, m := range members {
		member := Member{
			Name: m.Meta.Name, Address: m.Address, Alive: m.Alive, Drained: n.members.Drains().Has(m.Address),
			Version: m.Meta.Release, ConfigHash: m.Meta.ConfigHash, SharedConfigHash: m.Meta.SharedConfigHash, Peer: m.Peer, Lapsed: m.Lapsed,
		}
		if noBackend, unreachable := catalog.Unserved(m.Meta); m.Alive {
			member.NoBackend, member.Unreachable, member.Unsteady = catalog.NamesOf(noBackend), catalog.NamesOf(unreachable), m.Meta.Unsteady
			member.Route = gossip.Truncate(m.Meta.Route)
			member.LacksVIPs = m.Meta.VIPs.Lacks(n.options.VIPs)
			member.ExtraVIPs = m.Meta.VIPs.Len() > len(n.options.VIPs)-len(member.LacksVIPs)
		}
		s.Members = append(s.Members, member)
		if holder.IsValid() && m.Address == holder || !holder.IsValid() && answersAsHolder(m, state) {
			s.Holder = member
		}
	}
	for _, m := range n.members.Former() {
		s.Former = append(s.Former, Member{Name: m.Meta.Name, Address: m.Address, Version: m.Meta.Release, Drained: n.members.Drains().Has(m.Address), Lapsed: m.Lapsed})
	}
	s.HolderSilent = state.Silent || s.Holder.Address.IsValid() && !holder.IsValid()
	s.Blocked = state.InUse.IsValid() && !s.Holder.Address.IsValid()
	s.Problems = diagnosis{node: n, state: state, snapshot: s, members: members}.problems()
	return s
}

// answersAsHolder recognises a holder whose heartbeats do not arrive.
func answersAsHolder(m membership.Member, state election.State) bool {
	byTCP := state.InUseBy == election.MAC{}
	return m.Alive && m.Meta.Holding && state.InUse.IsValid() && (byTCP || m.Meta.MAC == state.InUseBy)
}
