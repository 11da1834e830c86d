package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/cluster/internal/election"
	"github.com/cpvip/cpvip/cluster/internal/membership"
	"github.com/cpvip/cpvip/internal/gossip"
)

// Ask passes a request to the Options.Answer of the member at an address, and
// returns its reply. By then the member knows every drain that this node does.
// Give ctx a deadline, since the request is not repeated if the reply is lost.
func (n *Node) Ask(ctx context.Context, member netip.Addr, request []byte) ([]byte, error) {
	return n.members.Ask(ctx, member, gossip.Request{Body: request})
}

// answer passes another member's request to the election or to the application.
func (n *Node) answer(ctx context.Context, request gossip.Request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, handoverTimeout)
	defer cancel()
	var handover election.HandoverRequest
	switch {
	case request.Handover != nil && json.Unmarshal(request.Handover, &handover) == nil:
		return nil, n.loop.handOver(ctx, handover)
	case request.Body != nil && n.options.Answer != nil:
		return n.options.Answer(ctx, request.Body)
	default:
		return nil, fmt.Errorf("%s, at version %s, does not know that request", n.options.Name, n.options.Version)
	}
}

// receive handles the messages that the membership only carries.
func (n *Node) receive(message gossip.Message) {
	switch {
	case message.Election != nil:
		decoded, err := election.DecodeMessage(message.Election, message.From)
		if err != nil {
			n.members.Drops.Add(gossip.DropMalformed, message.From)
		} else if !n.loop.enqueue(func() { n.loop.machine.Receive(n.loop.now, decoded) }) {
			n.members.Drops.Add(gossip.DropOverload, message.From)
		}
	case message.Clients != nil:
		n.clients.store(message.From, message.Clients)
	}
}

// membersChanged notifies everything that depends on the members or the drains.
func (n *Node) membersChanged() {
	n.loop.invalidateView()
	n.clients.changed.Notify()
	n.changed.Notify()
}

// holderSeeds returns where to join a holder that is not a member yet.
func (n *Node) holderSeeds() []netip.Addr {
	state := n.loop.state()
	isHolder := func(m membership.Member) bool { return m.Alive && (m.Address == state.Holder || m.Meta.Holding) }
	switch {
	case state.Holding || slices.ContainsFunc(n.members.Others(), isHolder):
	case state.Heard:
		return []netip.Addr{state.Holder}
	case state.InUse.IsValid():
		// Only once something has answered, since connecting to an absent VIP costs ARP frames.
		return slices.Compact([]netip.Addr{n.options.VIPs[0], state.InUse})
	}
	return nil
}
