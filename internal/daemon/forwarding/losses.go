package forwarding

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/cluster"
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

// giveUp needs mu, as do the next six.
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

// lose has the holder wake the clients of flows that have ended on this node.
func (f *Forwarder) lose(flows []direct.Connection) {
	if f.holding {
		f.wake(flows, "this node's")
	} else if len(flows) > 0 {
		f.outbox.lost = append(f.outbox.lost, flows[:min(len(flows), gossip.ClientLimit-len(f.outbox.lost))]...)
	}
}

func (f *Forwarder) wake(flows []direct.Connection, whose string) {
	if !f.holding || len(flows) == 0 {
		return
	}
	clients := map[cluster.Connection]bool{}
	for _, c := range flows {
		if slices.Contains(f.config.VIPs, c.Destination.Addr()) {
			clients[cluster.Connection{Local: c.Destination, Remote: c.Client}] = true
		}
	}
	f.start(func(ctx context.Context) { f.cluster.Wake(ctx, slices.Collect(maps.Keys(clients)), whose) })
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

// ClientsToWake counts, on a standby, the flows to the holder's own servers. They would end with that node.
func (f *Forwarder) ClientsToWake() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	if holder := f.peers[f.view.cluster.Holder.Address]; holder != nil && !f.holding {
		return len(unpack(&holder.list))
	}
	return 0
}

// PrepareToWake lets the answers of clients reach this host, and returns the clients that may be woken. One
// that has connected again from the same port is safe: a node that is known to answer is asked first.
func (f *Forwarder) PrepareToWake(clients []cluster.Connection) []cluster.Connection {
	var holding bool
	var ask []netip.Addr
	f.locked(func() {
		holding = f.holding
		for _, p := range f.others() {
			works := !slices.ContainsFunc(p.report.Endpoints, func(e Endpoint) bool { return e.Failure != "" })
			if works && !slices.Contains(f.unattended(), p) && f.answers(p) {
				ask = append(ask, p.address)
			}
		}
	})
	kernel := f.kernel.Load()
	if !holding {
		return nil
	} else if kernel == nil {
		return clients
	}
	own := map[direct.Connection]bool{}
	for _, flow := range f.ownFlows() {
		own[flow.Connection] = true
	}
	var wanted []cluster.Connection
	var disowned []direct.Connection
	for _, client := range clients {
		if c := (direct.Connection{Client: client.Remote, Destination: client.Local}); !own[c] {
			wanted, disowned = append(wanted, client), append(disowned, c)
		}
	}
	kernel.Disown(disowned, ask)
	return wanted
}

// evict is the balancer's wish, on the holder.
func (f *Forwarder) evict(wish balancer.Eviction) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := f.owner(wish.Service, wish.Backend)
	if p == nil {
		return
	}
	e := Eviction{Run: p.report.Run, Seq: p.report.Seq, Service: wish.Service, Count: wish.Count, MinAge: wish.MinAge, Reason: wish.Reason}
	fromHere := func() {
		f.ifReallySilent(p, func() {
			flows := f.flowsOf(p, func(flow balancer.Flow) bool { return flow.Service == e.Service })
			f.abandon(p, flows[:min(len(flows), e.Count)])
		})
	}
	switch {
	case p == f.self:
		f.start(func(context.Context) { f.resetQuietest(e) })
	case slices.Contains(f.unattended(), p):
		fromHere()
	default:
		f.start(func(ctx context.Context) {
			// The balancer does not ask twice.
			if !f.exchange(ctx, p, &e) {
				f.locked(fromHere)
			}
		})
	}
}

func (f *Forwarder) resetQuietest(e Eviction) {
	own := f.ownReport()
	flows := f.ownFlowsWhere(func(flow direct.Flow) bool {
		return own.flowOf(flow.Connection).Service == e.Service && time.Since(flow.Started) >= e.MinAge
	})
	slices.SortFunc(flows, func(a, b direct.Flow) int { return a.Active.Compare(b.Active) })
	reason := gossip.Truncate(e.Reason)
	if count := f.reset(reason, connectionsOf(flows[:min(len(flows), max(e.Count, 0))])); count > 0 && reason != "rebalanced" {
		f.options.Events.Info("reset clients of this node's backend", zap.String("service", e.Service), zap.String("reason", reason), zap.Int("clients", count))
	}
}
