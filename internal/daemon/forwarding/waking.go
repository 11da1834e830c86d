package forwarding

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/direct"
	"github.com/cpvip/cpvip/internal/gossip"
)

// lose has the holder wake the clients of flows that have ended on this node. It needs mu, as does the next.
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

// ClientsToWake counts, on a standby, the flows to the holder's own servers. They would end with that node.
func (f *Forwarder) ClientsToWake() (count int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if holder := f.peers[f.view.cluster.Holder.Address]; holder != nil && !f.holding {
		for range holder.list.All {
			count++
		}
	}
	return count
}

// PrepareToWake lets the answers of clients reach this host, and returns the clients that may be woken. One
// that has connected again from the same port is safe: a node that is known to answer is asked first.
func (f *Forwarder) PrepareToWake(clients []cluster.Connection) []cluster.Connection {
	var holding bool
	var ask []netip.Addr
	f.locked(func() {
		holding = f.holding
		unattended := f.unattended()
		for _, p := range f.others() {
			works := !slices.ContainsFunc(p.report.Endpoints, func(e Endpoint) bool { return e.Failure != "" })
			if works && !slices.Contains(unattended, p) && f.answers(p) {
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
