package daemon

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/events"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/internal/traffic"
)

const (
	// eventsInStatus is how many of the latest events status has.
	eventsInStatus = 100
	// eventDelay collects the events of one failover into one message and one write.
	eventDelay = 300 * time.Millisecond
	// eventRetry is how soon a member that did not answer is tried again.
	eventRetry = 5 * time.Second
)

// shareEvents saves the events, and keeps them on every member, so that a node's own outlive it.
func (d *daemon) shareEvents(ctx context.Context) error {
	// shared has, for each member that has had them all, the store's revision that it has.
	shared := map[netip.Addr]uint64{}
	async.Repeat(ctx, eventRetry, d.recorded, func() {
		if async.Sleep(ctx, eventDelay) {
			d.state.events.Changed()
			shared = d.exchangeEvents(ctx, shared)
		}
	})
	return nil
}

// exchangeEvents swaps all records with each member that is not in shared, and sends this node's new ones to the rest.
func (d *daemon) exchangeEvents(ctx context.Context, shared map[netip.Addr]uint64) map[netip.Addr]uint64 {
	var mu sync.Mutex
	var asking sync.WaitGroup
	next := map[netip.Addr]uint64{}
	for _, member := range d.otherMembers() {
		asking.Go(func() {
			since, known := shared[member.Address]
			records, revision := d.events.Since(since)
			if known {
				records = slices.DeleteFunc(records, func(r events.Record) bool { return r.Node != d.NodeName })
			}
			if !known || len(records) > 0 {
				reply, err := d.ask(ctx, member.Address, peerRequest{Events: records, AllEvents: !known})
				if err != nil {
					return
				}
				d.addEvents(reply.Events)
			}
			mu.Lock()
			defer mu.Unlock()
			next[member.Address] = revision
		})
	}
	asking.Wait()
	return next
}

func (d *daemon) addEvents(records []events.Record) {
	if d.events.Add(records...) {
		d.recorded.Notify()
	}
}

// Events first fetches what the members have not sent yet.
func (d *daemon) Events(ctx context.Context) []status.Event {
	d.exchangeEvents(ctx, nil)
	return d.events.Events()
}

func (d *daemon) latestEvents() []status.Event {
	all := d.events.Events()
	return all[max(0, len(all)-eventsInStatus):]
}

// recordTraffic records the holder's counts on every node, so that the history outlives the holder.
func (d *daemon) recordTraffic(ctx context.Context) error {
	backfilled := d.failover == nil || d.resuming
	// Until the first points are in, it looks more often.
	for wait := time.Second; async.Sleep(ctx, wait); wait = min(2*wait, traffic.Interval) {
		if a, holder, answered := d.askHolder(ctx, peerRequest{Services: true}); answered {
			d.traffic.Record(time.Now(), holder, a.Services)
		} else if d.failover == nil || d.snapshot().Holding {
			services, _ := d.services.Status()
			d.traffic.Record(time.Now(), d.NodeName, services)
		}
		if others := d.otherMembers(); !backfilled && len(others) > 0 {
			backfilled = true
			for _, member := range others {
				a, _ := d.ask(ctx, member.Address, peerRequest{Traffic: true})
				d.traffic.Backfill(a.Traffic, time.Now())
			}
		}
	}
	return nil
}

// Traffic returns the last hour's.
func (d *daemon) Traffic() []traffic.Series { return d.traffic.Series() }
