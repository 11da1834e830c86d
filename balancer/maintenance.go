package balancer

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/balancer/internal/pool"
)

// maintain does the work that is not on any client's path, until ctx ends. It
// sets a timer only while something is left to do.
func (b *Balancer) maintain(ctx context.Context) {
	var tick <-chan time.Time
	rebound := clock()
	for {
		ticked := false
		select {
		case <-ctx.Done():
			return
		case <-b.suspended:
			return
		case <-b.changed:
		case <-tick:
			tick, ticked = nil, true
		}
		routes := b.routes.Load()
		again := len(routes.unbound) > 0
		if again && clock()-rebound >= b.timing.rebind {
			rebound = clock()
			b.rebind()
		}
		for _, s := range routes.services {
			spec := s.spec.Load()
			rebalances := spec.Rebalance && spec.Policy != Source
			if rebalances && ticked {
				b.rebalance(s)
			}
			again = b.evacuate(s, ticked) || again
			again = b.resetSilent(s) || rebalances || again
		}
		if again && tick == nil {
			tick = time.After(b.timing.maintenance)
		}
	}
}

// resetSilent resets the clients of a backend that will never answer them, and reports whether it must run again.
func (b *Balancer) resetSilent(s *service) bool {
	silent, waiting := s.pool.NextSilent(clock(), b.timing.recovery, b.timing.silencePause)
	if silent == nil {
		return waiting
	}
	b.evictExternal(s, silent, Eviction{Count: math.MaxInt32, Reason: "backend-silent"})
	// A client whose ClientHello can be replayed moves to another backend instead.
	count := b.reset("backend-silent", func(c *conn) bool { return c.backend == silent && !c.helloComplete })
	if count > 0 {
		b.options.Logger.Info("reset the clients of a silent backend", zap.String("service", s.name), zap.Stringer("backend", silent.Address), zap.Int("clients", count))
	}
	return true
}

// evacuate resets some clients of the broken backends, and reports whether it must run again. It
// acts only on a tick, which limits the rate.
func (b *Balancer) evacuate(s *service, ticked bool) bool {
	leaving, waiting := s.pool.Evacuation(clock(), b.timing.broken, b.timing.maintenance, evacuationRounds)
	if !ticked {
		return waiting
	}
	for backend, quota := range leaving {
		if count := b.resetQuietest(s, "backend-unready", map[*pool.Backend]int{backend: quota}); count > 0 {
			b.options.Logger.Info("reset clients of a backend that stays unready", zap.String("service", s.name), zap.Stringer("backend", backend.Address), zap.Int("clients", count))
		}
	}
	return waiting
}

// rebalance resets a few clients of the fullest backends.
func (b *Balancer) rebalance(s *service) {
	if count := b.resetQuietest(s, "rebalanced", s.pool.Surplus(clock())); count > 0 {
		b.options.Logger.Debug("reset clients to even out the backends", zap.String("service", s.name), zap.Int("clients", count))
	}
}

// resetQuietest resets as many long-lived clients of each backend as surplus
// says. Those that have been quiet longest are the least likely to be in a request.
func (b *Balancer) resetQuietest(s *service, reason string, surplus map[*pool.Backend]int) int {
	if len(surplus) == 0 {
		return 0
	}
	type candidate struct {
		conn    *conn
		backend *pool.Backend
		active  time.Duration
	}
	var candidates []candidate
	b.visit(func(l *loop, c *conn) {
		if surplus[c.backend] > 0 && l.now-c.started >= b.timing.longLived {
			candidates = append(candidates, candidate{c, c.backend, c.active})
		}
	})
	slices.SortFunc(candidates, func(x, y candidate) int { return cmp.Compare(x.active, y.active) })
	chosen := map[*conn]bool{}
	for _, c := range candidates {
		if surplus[c.backend] > 0 {
			surplus[c.backend]--
			chosen[c.conn] = true
		}
	}
	for backend, count := range surplus {
		b.evictExternal(s, backend, Eviction{Count: count, MinAge: b.timing.longLived, Reason: reason})
	}
	return b.reset(reason, func(c *conn) bool { return chosen[c] })
}

// rebind tries the busy ports of the ranges again.
func (b *Balancer) rebind() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stopped {
		return
	}
	next := *b.routes.Load()
	// On an error the ports stay listed as unbound, which is how Snapshot reports it.
	if change, err := b.acceptor.prepare(&next); err == nil {
		next.unbound = change.unbound
		b.routes.Store(&next)
		change.commit()
	}
}
