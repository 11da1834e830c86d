// Package forwarding is the part of the daemon for clients that do not pass the relay.
//
// For direct forwarding, each node tells the others about its own servers and their flows, and tests the way to
// itself. Every step turns those reports and the balancer's weights into a State for package direct. For local
// forwarding there is nothing to steer, and the holder only watches its servers' sockets.
package forwarding

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/backends"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/daemon/services"
	"github.com/cpvip/cpvip/internal/direct"
	"github.com/cpvip/cpvip/vip"
)

// stepInterval is how often the kernel's counters are read while a service needs that.
const stepInterval = 100 * time.Millisecond

// Options are what a Forwarder is made from.
type Options struct {
	Balancer *balancer.Balancer
	Services *services.Set
	// Events is for what status shows too. Logger is for lines that name clients.
	Events, Logger *zap.Logger
	// Ask passes a request to a member's Answer. The report is nil from a release that has none.
	Ask func(context.Context, netip.Addr, Request) (*Report, error)
	// Closed gets each flow that has ended, while the config has them logged. Unlogged counts those that were lost.
	Closed   func(balancer.Closed)
	Unlogged func(count uint64)
	// HasPrivatePort reports whether steering takes the relay's clients to another port than the one they asked for.
	HasPrivatePort func() bool
}

// Forwarder is safe for concurrent use. It does nothing until Attach.
type Forwarder struct {
	options Options
	cluster *cluster.Node
	host    *vip.Host
	stale   async.Signal
	// kernel is nil until a config needs it, and then stays until Close.
	kernel atomic.Pointer[direct.Kernel]
	// served counts the steps in which a client completed a direct handshake.
	served atomic.Uint64
	local  localClients

	// stepping lets one step run at a time, and guards the next four.
	stepping  sync.Mutex
	released  bool
	opened    *config.Config
	inherited []direct.Flow
	nextSweep time.Time

	mu     sync.Mutex
	config *config.Config
	view   view
	// problem is why the kernel does not forward, although it should. applied is when it last took a State.
	problem           error
	applied           time.Time
	holding, stopping bool
	// heldSince is when this node last took the VIP, from lastHolder. tookOver is set until the next step.
	// As a standby, it has known lastHolder as the holder since followedSince.
	heldSince, followedSince time.Time
	lastHolder               netip.Addr
	tookOver                 bool

	endpoints map[netip.AddrPort]*endpoint
	self      *peer
	peers     map[netip.Addr]*peer
	proofs    map[path]*proof
	choices   map[choiceKey]*choice
	state     direct.State
	outbox    outbox
	// started is when this Forwarder began, and connected when it last heard a peer or a client.
	started, connected time.Time
	// relayed are the clients that could not reach a backend directly.
	relayed []direct.RelayedClient
	// running ends with Run, and is nil outside of it.
	running    context.Context
	background sync.WaitGroup
}

// view is what a step has read from the other parts.
type view struct {
	cluster cluster.Snapshot
	places  []vip.Place
	// leased is also true for an address that a dead daemon has left, whose clients must not be reset meanwhile.
	leased   bool
	backends map[string][]backends.Backend
}

// New returns a Forwarder for a config.
func New(options Options, cfg *config.Config) *Forwarder {
	now := time.Now()
	return &Forwarder{
		options: options, config: cfg, stale: async.NewSignal(), started: now, connected: now, self: &peer{}, outbox: outbox{run: uint64(now.UnixNano())},
		endpoints: map[netip.AddrPort]*endpoint{}, peers: map[netip.Addr]*peer{}, proofs: map[path]*proof{},
	}
}

// Attach takes over from what an earlier process left. Call it before the election runs.
func (f *Forwarder) Attach(node *cluster.Node, host *vip.Host, saved Saved, holding bool) {
	f.cluster, f.host, f.holding = node, host, holding
	f.restore(saved)
	f.Sync()
	if saved.PrivatePort != 0 && saved.PrivatePort != f.config.NFTablesPort() {
		f.removeLeftovers(saved.PrivatePort)
	}
}

// Configure replaces the config. Open flows stay, even those of a service that is gone.
func (f *Forwarder) Configure(cfg *config.Config) {
	f.locked(func() { f.config = cfg })
	f.Sync()
}

// Changed says that the backends or the members may have changed. It never blocks.
func (f *Forwarder) Changed() { f.stale.Notify() }

// Hold says whether this node has the VIP. Call it before the address is added.
func (f *Forwarder) Hold(holding bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if holding == f.holding {
		return
	}
	if f.holding = holding; holding {
		f.heldSince, f.tookOver = time.Now(), true
		f.apply()
	}
	f.stale.Notify()
}

// Run keeps the kernel and the other nodes up to date until ctx ends. It needs gossip until it has returned.
func (f *Forwarder) Run(ctx context.Context) error {
	f.locked(func() { f.running = ctx })
	for ctx.Err() == nil {
		var next <-chan time.Time
		if f.step() {
			next = time.After(stepInterval)
		}
		select {
		case <-ctx.Done():
		case <-f.stale:
		case <-next:
		}
	}
	f.locked(func() { f.running = nil })
	f.background.Wait()
	if !errors.Is(context.Cause(ctx), cluster.ErrSuspend) {
		f.leave(context.WithoutCancel(ctx))
	}
	return nil
}

// Sync returns once the kernel follows the present backends and drains.
func (f *Forwarder) Sync() {
	if f.cluster != nil {
		f.step()
		f.stale.Notify()
	}
}

// step reports whether there is a reason for another.
func (f *Forwarder) step() (again bool) {
	f.stepping.Lock()
	defer f.stepping.Unlock()
	f.mu.Lock()
	cfg, holding, wanted := f.config, f.holding, f.isWanted()
	f.mu.Unlock()
	if !wanted || f.released {
		return false
	}
	f.openKernel(cfg)
	seen := f.look(cfg)
	local := f.local.poll(cfg, seen, holding, f.options.Balancer, f.cluster.Arrived)
	f.locked(func() {
		f.view = seen
		f.updateEndpoints()
		f.updatePeers()
		f.self.take(f.report(f.self))
		f.count(local)
		f.apply()
	})
	f.logClosed()
	f.sweep()
	f.listFlows()
	f.locked(func() {
		f.followHolder()
		f.sendReports()
		f.startProofs()
	})
	return true
}

// isWanted is false for a daemon that only relays, which so pays nothing. It needs mu.
func (f *Forwarder) isWanted() bool {
	for _, p := range f.peers {
		if !p.gone && len(p.report.Endpoints) > 0 {
			return true
		}
	}
	return f.config.Forwards(config.ForwardDirect) || f.config.Forwards(config.ForwardLocal) && f.holding ||
		len(f.endpoints) > 0 || f.local.isWatching()
}

func (f *Forwarder) look(cfg *config.Config) view {
	link := f.host.Link()
	seen := view{cluster: f.cluster.Snapshot(), places: link.Places, leased: link.Leased > 0, backends: map[string][]backends.Backend{}}
	for _, s := range cfg.Services {
		if s.Forwarding != config.ForwardRelay || f.kernel.Load() != nil {
			seen.backends[s.Name] = f.options.Services.Backends(s.Name)
		}
	}
	return seen
}

// openKernel tries once for each config. It takes long, so mu is not held.
func (f *Forwarder) openKernel(cfg *config.Config) {
	f.mu.Lock()
	needed := cfg.Forwards(config.ForwardDirect) || len(f.endpoints) > 0
	f.mu.Unlock()
	if !needed || f.kernel.Load() != nil || f.opened == cfg {
		return
	}
	kernel, err := direct.Open(cfg.NFTablesPort(), f.inherited)
	f.opened, f.inherited = cfg, nil
	f.locked(func() { f.problem = err })
	if err == nil {
		f.kernel.Store(kernel)
		f.options.Balancer.SetExternal(balancer.External{Evict: f.evict, Prefer: func(flow balancer.Flow) netip.AddrPort {
			return kernel.Chosen(direct.Connection{Client: flow.Client, Destination: flow.Destination})
		}})
	}
}

// apply needs mu. The kernel is left alone until the VIP has an interface, so that leftovers keep working.
func (f *Forwarder) apply() {
	if kernel := f.kernel.Load(); kernel != nil && len(f.view.places) > 0 {
		f.state = f.plan()
		if f.problem = kernel.Apply(f.state); f.problem == nil {
			f.applied = time.Now()
		}
	}
}

// start runs work that Run waits for, and reports whether Run is still there for that. It needs mu.
func (f *Forwarder) start(work func(context.Context)) bool {
	ctx := f.running
	if ctx != nil {
		f.background.Go(func() { work(ctx) })
	}
	return ctx != nil
}

func (f *Forwarder) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}
