package cluster

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/gossip"
)

// listMemory is how long a former holder's list is kept, since its successor may die
// before it has woken those clients.
const listMemory = 5 * time.Second

// wakePauses come before each round of waking. A client answers at most once in 500 ms.
var wakePauses = [...]time.Duration{0, 550 * time.Millisecond, 1200 * time.Millisecond}

// latePauses come before the further rounds on a routed network, where the
// clients' answers are lost for as long as routers keep the last holder's route.
func latePauses(routeLifetime time.Duration) []time.Duration {
	const rounds = 30
	pause := max(time.Second, routeLifetime/rounds)
	return slices.Repeat([]time.Duration{pause}, int(routeLifetime/pause)+1)
}

// clientLists has the lists of clients that holders have sent to this node.
type clientLists struct {
	// changed wakes the goroutine that sends this node's own list.
	changed async.Signal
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

func (c *clientLists) store(holder netip.Addr, clients *gossip.Clients) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old, known := c.lists[holder]; known && old.Boot == clients.Boot && old.Seq >= clients.Seq {
		return
	}
	lists := map[netip.Addr]clientList{}
	for from, list := range c.lists {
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
	c.lists = lists
}

// count returns the length of the latest list.
func (c *clientLists) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, list := range c.lists {
		if list.superseded.IsZero() {
			return list.count
		}
	}
	return 0
}

// latest returns the latest list, by the holder that sent it.
func (c *clientLists) latest() map[netip.Addr]gossip.Clients {
	c.mu.Lock()
	defer c.mu.Unlock()
	for holder, list := range c.lists {
		if list.superseded.IsZero() {
			return map[netip.Addr]gossip.Clients{holder: *list.Clients}
		}
	}
	return nil
}

// toWake returns the connections to the given VIPs. It keeps them, since this
// node may soon yield to the holder that sent them.
func (c *clientLists) toWake(vips []netip.Addr) (clients []Connection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, list := range c.lists {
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

// Wake has Seat.Wake tell clients that their connections are gone, in a few rounds, as after a failover.
// It is for a holder. whose is for the log, as in "the last holder's".
func (n *Node) Wake(ctx context.Context, clients []Connection, whose string) {
	told := 0
	pauses := wakePauses[:]
	if n.options.Routing != nil {
		pauses = slices.Concat(pauses, latePauses(n.settings.Load().RouteLifetime))
	}
	for round, pause := range pauses {
		if round >= len(wakePauses) && told >= len(clients) {
			break
		}
		if len(clients) == 0 || !async.Sleep(ctx, pause) {
			return
		}
		// Each round goes to all clients, so only the best round counts.
		if more := n.options.Seat.Wake(ctx, clients) - told; more > 0 {
			told += more
			n.clients.woken.Add(uint64(more))
			n.logger.Info(fmt.Sprintf("told %d of %s clients to reconnect", told, whose))
		}
	}
	if told < len(clients) && ctx.Err() == nil {
		n.logger.Info(fmt.Sprintf("%d of %s clients could not be reached", len(clients)-told, whose))
	}
}
