package forwarding

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/internal/direct"
	"github.com/cpvip/cpvip/internal/gossip"
)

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
