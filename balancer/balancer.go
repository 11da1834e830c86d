// Package balancer relays TCP connections to the healthiest of a set of backends.
//
// A few epoll loops own all sockets, so an idle connection costs two
// descriptors and a few hundred bytes. Small messages pass through one buffer
// and bulk flows are spliced. A client does not learn that a backend failed
// before answering it: the balancer tries the next, races a slow one, replays
// a TLS ClientHello, and holds the client briefly while nothing is reachable.
//
// The balancer runs no health checks; SetBackends tells it each backend's state.
package balancer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/sock"
)

// maxLoops loops can relay more than a network card carries.
const maxLoops = 4

var errStopped = errors.New("the balancer has stopped")

// Options configure a Balancer. The zero value works.
type Options struct {
	Logger *zap.Logger
	// ConnectFailed is called with a backend, by the address given to SetBackends, that refused or
	// dropped a client, or kept one waiting: a hint to check it now. It is called from the data path,
	// at most ten times a second for each backend, and must neither block nor call the Balancer.
	ConnectFailed func(service string, backend netip.AddrPort)
}

// Balancer relays the clients of its services. Its methods may be called from
// any goroutine, before Run as well.
type Balancer struct {
	options     Options
	timing      timing
	loops       []*loop
	acceptor    *acceptor
	descriptors descriptors
	routes      atomic.Pointer[routes]
	// changed triggers a round of maintenance.
	changed       async.Signal
	suspended     chan struct{}
	started       atomic.Bool
	watchArrivals atomic.Pointer[func(Arrival) bool]
	watchClosed   atomic.Pointer[func(Closed)]
	external      atomic.Pointer[External]

	generation, spliced, remote atomic.Uint64

	// mu serializes changes of configuration, and is taken before any loop's lock.
	mu      sync.Mutex
	stopped bool
}

// New returns a balancer with no services. Run releases what it opens.
//
// A busy loop keeps one of Go's processors even while it waits, so the balancer
// uses one fewer than GOMAXPROCS, and four at most. The one that is left keeps
// the rest of the program responsive.
func New(options Options) (*Balancer, error) {
	return newBalancer(options, defaultTiming, min(max(runtime.GOMAXPROCS(0)-1, 1), maxLoops))
}

func newBalancer(options Options, t timing, loops int) (*Balancer, error) {
	options.Logger = cmp.Or(options.Logger, zap.NewNop())
	b := &Balancer{options: options, timing: t, changed: async.NewSignal(), suspended: make(chan struct{})}
	b.routes.Store(&routes{})
	b.SetExternal(External{})
	b.descriptors.measure(0)
	for range loops {
		l, err := newLoop(b)
		if err != nil {
			for _, made := range b.loops {
				made.poller.Close()
			}
			return nil, fmt.Errorf("starting the balancer: %w", err)
		}
		b.loops = append(b.loops, l)
	}
	b.acceptor = newAcceptor(b.loops[0])
	return b, nil
}

// Run relays until ctx ends, and then returns nil, with every client reset and
// everything closed. Suspend also ends it. It can be called once.
func (b *Balancer) Run(ctx context.Context) error {
	if b.started.Swap(true) {
		return errors.New("the balancer has already been run")
	}
	var running sync.WaitGroup
	for _, l := range b.loops {
		running.Go(l.run)
	}
	b.maintain(ctx)

	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.stopped {
		b.stopped = true
		b.acceptor.close()
		for _, l := range b.loops {
			l.stop()
		}
	}
	running.Wait()
	for _, l := range b.loops {
		l.poller.Close()
	}
	return nil
}

// Ping returns nil once every loop has responded.
func (b *Balancer) Ping(ctx context.Context) error {
	for i, l := range b.loops {
		pong := l.tasks.ping()
		if pong == nil {
			return errStopped
		}
		select {
		case <-pong:
		case <-ctx.Done():
			return fmt.Errorf("relay loop %d is not responding: %w", i, ctx.Err())
		}
	}
	return nil
}

// Generation changes whenever the result of Flows would.
func (b *Balancer) Generation() uint64 { return b.generation.Load() }

// RemoteClients counts the clients so far of Steered and Floating addresses
// that came from an address other than the one they asked for.
func (b *Balancer) RemoteClients() uint64 { return b.remote.Load() }

// Flows lists the open connections, in no order.
func (b *Balancer) Flows() []Flow {
	var flows []Flow
	b.visit(func(_ *loop, c *conn) { flows = append(flows, c.flow()) })
	return flows
}

// Reset sends an RST to both ends of each connection that matches, and returns
// how many there were. match must not call the Balancer.
func (b *Balancer) Reset(match func(Flow) bool) int { return b.ResetBecause("reset", match) }

// ResetBecause is Reset with a word for Closed.Reason.
func (b *Balancer) ResetBecause(reason string, match func(Flow) bool) int {
	b.acceptor.drainAdopted()
	return b.reset(reason, func(c *conn) bool { return match(c.flow()) })
}

func (b *Balancer) reset(reason string, match func(*conn) bool) (count int) {
	b.visit(func(l *loop, c *conn) {
		if match(c) {
			l.finish(c, sock.Reset, reason)
			count++
		}
	})
	return count
}

// visit calls f for every connection, between two iterations of its loop.
func (b *Balancer) visit(f func(*loop, *conn)) {
	for _, l := range b.loops {
		l.interrupt(func() { l.each(func(c *conn) { f(l, c) }) })
	}
}
