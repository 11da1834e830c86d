package forwarding

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cpvip/cpvip/internal/direct"
	"github.com/cpvip/cpvip/internal/gossip"
)

const (
	// Two nodes exchange reports at least every heartbeat. One that is not heard for freshFor gets
	// no new clients, which is before its programs turn inert.
	heartbeat = 2 * time.Second
	freshFor  = direct.Lifetime - 1500*time.Millisecond
	// A list is made at most every listPause plus listPausePerFlow for each flow. Counts are sent no more often.
	listPause        = 200 * time.Millisecond
	listPausePerFlow = 100 * time.Microsecond
	// bytesPause is for when only the bytes have grown. The holder's health checks read those.
	bytesPause = 400 * time.Millisecond
	// retryPause follows a report that was not answered.
	retryPause = 500 * time.Millisecond
	// contestTime is how long two holders may take to settle.
	contestTime = time.Second
	// leaveTimeout is how long a stopping daemon tries to say so.
	leaveTimeout = 300 * time.Millisecond
)

// outbox is what this node has to tell.
type outbox struct {
	run, seq    uint64
	list        gossip.Clients
	listIsStale bool
	nextList    time.Time
	// lost waits for the holder to take it.
	lost []direct.Connection
	// evicted has the Seq at each service's last eviction.
	evicted map[string]uint64
}

// listFlows does the slow part without mu.
func (f *Forwarder) listFlows() {
	var due bool
	f.locked(func() {
		if due = f.outbox.listIsStale && (f.stopping || time.Now().After(f.outbox.nextList)); due {
			f.outbox.listIsStale = false
		}
	})
	if !due {
		return
	}
	connections := connectionsOf(f.ownFlows())
	list := pack(connections)
	f.locked(func() {
		f.outbox.nextList = time.Now().Add(listPause + time.Duration(len(connections))*listPausePerFlow)
		if !bytes.Equal(list.Packed, f.outbox.list.Packed) {
			f.outbox.list = gossip.Clients{Seq: max(f.outbox.list.Seq, f.outbox.run) + 1, Packed: list.Packed}
		}
	})
}

// sendReports needs mu.
func (f *Forwarder) sendReports() {
	for _, p := range f.others() {
		if p.alive && !p.busy && f.isDue(p) {
			p.busy = f.start(func(ctx context.Context) {
				f.exchange(ctx, p, nil)
				f.locked(func() { p.busy = false })
			})
		}
	}
}

func (f *Forwarder) isDue(p *peer) bool {
	since, isHolder := time.Since(p.asked), p.address == f.view.cluster.Holder.Address
	switch {
	case p.unanswered && since < retryPause, len(f.endpoints) == 0 && len(p.told.Endpoints) == 0:
		return false
	case p.unanswered, time.Since(p.heard) >= heartbeat, f.holding && p.heard.Before(f.heldSince):
		return true
	case p.report.Run == 0:
		return false // an older release
	}
	r := f.report(p)
	return p.report.HasList != f.outbox.list.Seq || isHolder && len(f.outbox.lost) > 0 ||
		!r.says(p.told, func(Counts) Counts { return Counts{} }) ||
		since >= listPause && !r.says(p.told, func(c Counts) Counts { return Counts{Open: c.Open} }) ||
		since >= bytesPause && isHolder && !r.says(p.told, func(c Counts) Counts { return c })
}

// exchange gives a node this one's report, takes its own in return, and reports whether it answered.
func (f *Forwarder) exchange(ctx context.Context, p *peer, evict *Eviction) bool {
	request, lost := Request{Evict: evict}, []direct.Connection(nil)
	f.locked(func() {
		request.Report, p.asked = f.report(p), time.Now()
		if list := f.outbox.list; p.report.HasList != list.Seq {
			request.Report.List = &list
		}
		if p.address == f.view.cluster.Holder.Address && len(f.outbox.lost) > 0 {
			lost, f.outbox.lost = f.outbox.lost, nil
			request.Report.Lost = pack(lost)
		}
	})
	reply, err := f.options.Ask(ctx, p.address, request)
	f.mu.Lock()
	defer f.mu.Unlock()
	if p.unanswered = err != nil; p.unanswered {
		f.lose(lost)
		return false
	}
	p.told = request.Report
	f.receive(p, *cmp.Or(reply, &Report{}))
	return true
}

// receive reports whether the kernel must learn something from a report before its sender can test the way. It needs mu.
func (f *Forwarder) receive(p *peer, r Report) (isNews bool) {
	before := p.report
	if !p.take(r) {
		return false
	}
	f.connected = p.heard
	for _, last := range r.Silent[:min(len(r.Silent), direct.MaxNodes)] {
		if !last.From.IsValid() || last.From == f.view.cluster.Address {
			continue
		}
		if silent := f.peerAt(last.From); silent.heard.IsZero() && !silent.gone && silent.take(last) {
			silent.heard = silent.heard.Add(-freshFor)
		}
	}
	f.wake(unpack(r.Lost), p.name()+"'s")
	f.stale.Notify()
	return r.Run != before.Run || !slices.EqualFunc(r.Endpoints, before.Endpoints, func(a, b Endpoint) bool { return bytes.Equal(a.MAC, b.MAC) })
}

// Answer replies to another node's Options.Ask.
func (f *Forwarder) Answer(request Request) *Report {
	var p *peer
	var isNews, evicts bool
	if !request.Report.From.IsValid() {
		return nil
	}
	f.locked(func() {
		p = f.peerAt(request.Report.From)
		isNews, evicts = f.receive(p, request.Report), f.hasFollowed(p) && f.outbox.allows(request.Evict)
	})
	if evicts {
		f.resetQuietest(*request.Evict)
	}
	if isNews || evicts {
		f.Sync()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	reply := f.report(p)
	if list := f.outbox.list; p.report.HasList != list.Seq && len(list.Packed) <= replyListBytes {
		reply.List = &list
	}
	return &reply
}

// hasFollowed is false for a node that was cut off and took the VIP. All backends were silent to it.
func (f *Forwarder) hasFollowed(p *peer) bool {
	return !f.holding && p.address == f.view.cluster.Holder.Address && p.address == f.lastHolder && time.Since(f.followedSince) > contestTime
}

func (o *outbox) allows(e *Eviction) bool {
	if e == nil || e.Run != o.run || e.Seq <= o.evicted[e.Service] {
		return false
	}
	if o.evicted == nil {
		o.evicted = map[string]uint64{}
	}
	o.evicted[e.Service] = o.seq
	return true
}

// leave tells the others to send no more clients, and which flows go on without this daemon.
func (f *Forwarder) leave(ctx context.Context) {
	if f.kernel.Load() == nil {
		return
	}
	f.locked(func() { f.stopping = true })
	f.step()
	f.resetDoomed()
	f.step()
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	var telling sync.WaitGroup
	f.locked(func() {
		for _, p := range f.others() {
			if p.alive {
				telling.Go(func() { f.exchange(ctx, p, nil) })
			}
		}
	})
	telling.Wait()
}
