package forwarding

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cpvip/cpvip/internal/direct"
)

const (
	// witnessTime is how long one round of looking for a witness lasts, and lastWord how long a silent node then has to answer.
	witnessTime = time.Second
	lastWord    = 100 * time.Millisecond
)

// ifReallySilent calls act, with mu, once some other host has answered and a node still has not. A holder that is
// only cut off finds every node silent, and would reset their clients at the moment that it returns. It needs mu.
func (f *Forwarder) ifReallySilent(p *peer, act func()) {
	if len(p.list.Packed) == 0 && !p.report.HasFlows && (f.kernel.Load() == nil || !p.heard.IsZero()) {
		act()
		return
	}
	heard, began := p.heard, time.Now()
	stillMatters := func() bool { return f.holding && p.heard.Equal(heard) }
	f.start(func(ctx context.Context) {
		for witnessed := false; !witnessed; {
			var matters bool
			f.locked(func() { matters, witnessed = stillMatters(), f.connected.After(began) })
			if !matters || ctx.Err() != nil {
				return
			}
			witnessed = witnessed || f.findWitness(ctx, p)
		}
		limited, cancel := context.WithTimeout(ctx, lastWord)
		defer cancel()
		f.exchange(limited, p, nil)
		f.locked(func() {
			if stillMatters() {
				act()
			}
		})
		f.Sync()
	})
}

// findWitness asks the other nodes and this node's own clients. It is also true if there is nobody to ask.
func (f *Forwarder) findWitness(ctx context.Context, silent *peer) bool {
	var others []*peer
	f.locked(func() { others = slices.DeleteFunc(f.others(), func(p *peer) bool { return p == silent || p.gone }) })
	round, end := context.WithTimeout(ctx, witnessTime)
	defer end()
	var found atomic.Bool
	for _, p := range others {
		// Not within the round, whose end would count against a node that is only slower.
		f.background.Go(func() {
			if f.exchange(ctx, p, nil) {
				found.Store(true)
				end()
			}
		})
	}
	var answered, asked bool
	if kernel := f.kernel.Load(); kernel != nil {
		answered, asked = kernel.ClientsAnswer(round, func(direct.Connection) bool { return true })
	}
	if answered || !asked && len(others) == 0 {
		return true
	}
	<-round.Done()
	return found.Load()
}
