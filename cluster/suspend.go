package cluster

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/cpvip/cpvip/cluster/internal/election"
	"github.com/cpvip/cpvip/cluster/internal/membership"
	"github.com/cpvip/cpvip/internal/gossip"
	"github.com/cpvip/cpvip/internal/reexec"
)

// ErrSuspend makes the node stop without handing over or leaving, if it is the cause that ends
// the context of Run. A holder must pass Suspended to Resume before its lease ends.
var ErrSuspend = errors.New("the node is suspended")

// ErrFailed makes the node hand over and stop without saying that it leaves on purpose, if it is the cause
// that ends the context of Run. The others then count it as missing.
var ErrFailed = errors.New("the node has failed")

// saved is a suspended node. It is a format between releases.
type saved struct {
	Boot          uint64
	Election      election.Saved
	Membership    membership.Saved
	Lists         map[netip.Addr]gossip.Clients
	Woken         uint64
	RecentClients []netip.Addr
}

// Suspended returns the node's state after Run has ended by ErrSuspend, and whether it holds the VIPs.
// For a resumed node that never ran, that is the state which it was given.
func (n *Node) Suspended() (state []byte, holding bool) {
	if n.saved == nil {
		return nil, false
	}
	return reexec.Encode(n.saved), n.saved.Election.Holding
}

// Resume is New for a node that goes on where a suspended one on this host stopped.
// The options must have the same VIPs and port. The other members notice only a short stall.
func Resume(options Options, state []byte) (*Node, error) {
	from, err := reexec.Decode[saved](state)
	if err != nil {
		return nil, fmt.Errorf("reading the election's state: %w", err)
	}
	n, err := newNode(options, from.Boot)
	if err != nil {
		return nil, err
	}
	n.saved, n.loop.resumed = &from, &from.Election
	n.members.Resume(from.Membership)
	for holder, list := range from.Lists {
		n.clients.store(holder, &list)
	}
	n.clients.woken.Store(from.Woken)
	n.arrivals.clients = from.RecentClients
	return n, nil
}

// save runs after the election's loop has ended.
func (n *Node) save() {
	n.saved = &saved{
		Boot: n.boot, Election: n.loop.machine.Save(), Membership: n.members.Suspend(),
		Lists: n.clients.latest(), Woken: n.clients.woken.Load(), RecentClients: n.arrivals.recentClients(),
	}
}
