package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/cpvip/cpvip/internal/cluster/gossip"
)

const tellTimeout = time.Second

// drainBook has the latest record for each host that was ever drained. Members
// exchange the whole book when they join and every few seconds, so a drain
// lasts for as long as any one of them runs.
type drainBook struct {
	mu   sync.Mutex
	book map[netip.Addr]gossip.Drain
}

func (b *drainBook) record(host netip.Addr) gossip.Drain {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.book[host]
}

func (b *drainBook) has(host netip.Addr) bool { return b.record(host).Drained }

func (b *drainBook) records() []gossip.Drain {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.book))
}

// merge returns the records that changed a host's state.
func (b *drainBook) merge(records []gossip.Drain) (changes []gossip.Drain) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.book == nil {
		b.book = map[netip.Addr]gossip.Drain{}
	}
	for _, record := range records {
		old, known := b.book[record.Host]
		// On a tie every member prefers the same record: the one that keeps the host in service.
		newer := record.Version > old.Version || record.Version == old.Version && !record.Drained
		if !newer || !known && len(b.book) >= gossip.DrainLimit {
			continue
		}
		if b.book[record.Host] = record; record.Drained != old.Drained {
			changes = append(changes, record)
		}
	}
	return changes
}

func (n *Node) mergeDrains(records []gossip.Drain) {
	for _, change := range n.drains.merge(records) {
		if change.Drained {
			n.logger.Info(fmt.Sprintf("%s is drained", change.Host))
		} else {
			n.logger.Info(fmt.Sprintf("%s is back in service", change.Host))
		}
		n.viewChanged()
	}
}

// SetDrained marks hosts as drained, or no longer so, on every member. A drained
// member comes last as holder. Members that cannot be told now learn of it later.
func (n *Node) SetDrained(ctx context.Context, hosts []netip.Addr, drained bool) error {
	var records []gossip.Drain
	for _, host := range hosts {
		// The clock orders records made on two sides of a split; counting up survives a wrong clock.
		version := max(time.Now().UnixMilli(), n.drains.record(host).Version+1)
		records = append(records, gossip.Drain{Host: host, Version: version, Drained: drained})
	}
	n.mergeDrains(records)
	if slices.ContainsFunc(hosts, func(host netip.Addr) bool { return n.drains.has(host) != drained }) {
		return errors.New("the cluster keeps no more drain records: restart every node to clear them")
	}
	ctx, cancel := context.WithTimeout(ctx, tellTimeout)
	defer cancel()
	var told sync.WaitGroup
	for _, other := range n.roster.others() {
		if other.alive {
			// Every request carries the drains, so any reply, even a refusal, shows that they arrived.
			told.Go(func() { _, _ = n.request(ctx, other.address, gossip.Request{}) })
		}
	}
	told.Wait()
	return nil
}

// Drained returns the drained hosts, in order.
func (n *Node) Drained() (hosts []netip.Addr) {
	for _, record := range n.drains.records() {
		if record.Drained {
			hosts = append(hosts, record.Host)
		}
	}
	slices.SortFunc(hosts, netip.Addr.Compare)
	return hosts
}
