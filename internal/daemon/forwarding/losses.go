package forwarding

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/internal/direct"
	"github.com/cpvip/cpvip/internal/gossip"
	"github.com/cpvip/cpvip/internal/netif"
)

// HostDied wakes the clients of a dead member's server. It is for the holder.
func (f *Forwarder) HostDied(member netip.Addr) {
	f.locked(func() {
		if p := f.peers[member]; p != nil {
			p.dying = true
			f.ifReallySilent(p, func() { f.giveUp(p) })
		}
	})
	f.Sync()
}

// giveUp needs mu, as do all that follow.
func (f *Forwarder) giveUp(p *peer) {
	flows := unpack(&p.list)
	// Its own list lacks the newest, and the kernel's lacks those that have been idle under this holder.
	if kernel := f.kernel.Load(); kernel != nil {
		flows = append(flows, kernel.SentTo(p.address)...)
	}
	p.gone, p.list = true, gossip.Clients{}
	f.wake(flows, p.name()+"'s")
}

// unattended returns, on the holder, the nodes that have flows and no daemon to look after them.
func (f *Forwarder) unattended() []*peer {
	return slices.DeleteFunc(f.others(), func(p *peer) bool { return !f.holding || p.gone || p.isAttended() && !p.unanswered })
}

// flowsOf returns those in a node's last list that match, and that this node has not seen end.
func (f *Forwarder) flowsOf(p *peer, match func(balancer.Flow) bool) []direct.Connection {
	flows := slices.DeleteFunc(unpack(&p.list), func(c direct.Connection) bool { return !match(p.report.flowOf(c)) })
	if kernel := f.kernel.Load(); kernel != nil {
		return kernel.WithoutEnded(flows)
	}
	return flows
}

// abandon resets the clients of some flows of an unattended node. Its server finds out by itself.
func (f *Forwarder) abandon(p *peer, flows []direct.Connection) int {
	abandoned := map[direct.Connection]bool{}
	p.report.Endpoints = slices.Clone(p.report.Endpoints)
	for _, c := range flows {
		abandoned[c] = true
		if i := slices.IndexFunc(p.report.Endpoints, func(e Endpoint) bool { return e.Address == c.Destination }); i >= 0 {
			p.report.Endpoints[i].Counts.Open = max(p.report.Endpoints[i].Counts.Open-1, 0)
		}
	}
	p.list = *pack(slices.DeleteFunc(unpack(&p.list), func(c direct.Connection) bool { return abandoned[c] }))
	f.wake(flows, p.name()+"'s")
	return len(flows)
}

// followHolder ends the flows that cannot go on under the present holder.
func (f *Forwarder) followHolder() {
	if f.tookOver {
		f.tookOver = false
		// A host that has the VIP no longer sends packets for it. It had not joined yet when these began.
		own, _ := netif.LocalAddresses()
		for _, p := range f.others() {
			f.wake(f.flowsOf(p, func(flow balancer.Flow) bool {
				return f.kernel.Load() == nil || slices.Contains(own, flow.Client.Addr())
			}), p.name()+"'s")
		}
		lost := f.outbox.lost
		f.outbox.lost = nil
		f.lose(lost)
	}
	holder := f.peers[f.view.cluster.Holder.Address]
	if holder == nil || f.holding {
		return
	}
	if holder.address != f.lastHolder {
		f.lastHolder, f.followedSince = holder.address, time.Now()
		holder.unanswered = true // ask it at once
	}
	if !holder.heard.After(f.followedSince) {
		return
	}
	for _, own := range f.self.report.Endpoints {
		if _, forwards := holder.report.endpoint(own.Address); !forwards && own.Counts.Open > 0 {
			f.start(func(context.Context) {
				f.reset("vip-moved", connectionsOf(f.ownFlowsWhere(func(flow direct.Flow) bool { return flow.Destination == own.Address })))
			})
		}
	}
}
