package cluster

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cpvip/cpvip/internal/cluster/gossip"
	"github.com/cpvip/cpvip/internal/nudge"
)

const (
	// Lists go out at most every sharePause, plus sharePausePerClient, which keeps their cost near 1% of a core.
	sharePause          = 100 * time.Millisecond
	sharePausePerClient = 100 * time.Microsecond
	// listMemory keeps a former holder's list while its successor may die before it has woken them.
	listMemory = 5 * time.Second
)

// wakePauses come before each round of waking. A client answers at most once in 500 ms.
var wakePauses = [...]time.Duration{0, 550 * time.Millisecond, 1200 * time.Millisecond}

// clientBook has the lists of clients that holders have sent to this node.
type clientBook struct {
	// changed nudges the goroutine that sends this node's own list.
	changed nudge.Signal
	woken   atomic.Uint64

	mu    sync.Mutex
	lists map[netip.Addr]clientList
}

type clientList struct {
	*gossip.Clients
	count int
	// superseded is when another holder's list first came.
	superseded time.Time
}

func (b *clientBook) store(holder netip.Addr, clients *gossip.Clients) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if old, known := b.lists[holder]; known && old.Boot == clients.Boot && old.Seq >= clients.Seq {
		return
	}
	lists := map[netip.Addr]clientList{}
	for from, list := range b.lists {
		if list.superseded.IsZero() {
			list.superseded = time.Now()
		}
		if time.Since(list.superseded) < listMemory {
			lists[from] = list
		}
	}
	latest := clientList{Clients: clients}
	for range clients.All {
		latest.count++
	}
	lists[holder] = latest
	b.lists = lists
}

// count returns the length of the latest list.
func (b *clientBook) count() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, list := range b.lists {
		if list.superseded.IsZero() {
			return list.count
		}
	}
	return 0
}

// toWake returns the connections to the given VIPs. It keeps them, since this
// node may soon yield to the holder that sent them.
func (b *clientBook) toWake(vips []netip.Addr) (clients []Connection) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, list := range b.lists {
		if !list.superseded.IsZero() && time.Since(list.superseded) >= listMemory {
			continue
		}
		for local, remote := range list.All {
			if slices.Contains(vips, local.Addr()) && len(clients) < gossip.ClientLimit {
				clients = append(clients, Connection{Local: local, Remote: remote})
			}
		}
	}
	return clients
}

func (n *Node) wakeClients(ctx context.Context) {
	clients := n.clients.toWake(n.options.VIPs)
	for round, pause := range wakePauses {
		if len(clients) == 0 || !sleep(ctx, pause) {
			return
		}
		if sent := n.options.Seat.Wake(ctx, clients); round == 0 {
			n.clients.woken.Add(uint64(sent))
			n.logger.Info(fmt.Sprintf("told %d of the last holder's clients to reconnect", sent))
		}
	}
}

// courier carries lists to one member, so that a dead one delays no other.
type courier struct {
	busy atomic.Bool
	// boot and seq say which list which run of that member has; they belong to whoever set busy.
	boot, seq uint64
}

// shareClients keeps the members told of this node's clients while it holds the VIPs.
func (n *Node) shareClients(ctx context.Context) {
	couriers := map[netip.Addr]*courier{}
	list, tenure := &gossip.Clients{}, uint64(0)
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.clients.changed:
		}
		state := n.loop.state()
		members := slices.DeleteFunc(n.roster.others(), func(e entry) bool { return !e.alive })
		if !state.Holding || len(members) == 0 {
			continue
		}
		clients := n.options.Seat.Clients()
		if next := n.pack(clients, list.Seq+1); tenure != state.Transitions || !bytes.Equal(next.Packed, list.Packed) {
			list, tenure = next, state.Transitions
		}
		previous := couriers
		couriers = map[netip.Addr]*courier{}
		for _, member := range members {
			couriers[member.address] = cmp.Or(previous[member.address], &courier{})
			n.dispatch(ctx, couriers[member.address], member, list)
		}
		sleep(ctx, sharePause+time.Duration(len(clients))*sharePausePerClient)
	}
}

func (n *Node) pack(clients []Connection, seq uint64) *gossip.Clients {
	list := &gossip.Clients{Boot: n.boot, Seq: seq}
	for _, client := range clients[:min(len(clients), gossip.ClientLimit)] {
		list.Add(client.Local, client.Remote)
	}
	return list
}

func (n *Node) dispatch(ctx context.Context, c *courier, member entry, list *gossip.Clients) {
	if c.busy.Swap(true) {
		n.clients.changed.Raise() // look again after the pause
		return
	}
	if c.boot == member.meta.Boot && c.seq == list.Seq {
		c.busy.Store(false)
		return
	}
	n.background.Go(func() {
		defer c.busy.Store(false)
		if n.deliver(gossip.Message{Clients: list}, member.address) == nil {
			c.boot, c.seq = member.meta.Boot, list.Seq
		} else if sleep(ctx, upkeepInterval) {
			n.clients.changed.Raise()
		}
	})
}
