package failover

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/vip"
)

// announcer tells routers where the VIPs are: by BGP, or through the host's own routing daemon.
type announcer interface {
	// run blocks until ctx ends. The announcement outlasts it, until close or suspend.
	run(ctx context.Context)
	// announce must not block for long. The host has the VIPs unless the preference is Withdrawn.
	announce(cluster.Preference) error
	// readiness says whether it has tried yet, and whether it has failed.
	readiness() (tried, failing bool)
	// routers returns the routers that should have the route, if it knows them.
	routers() []netip.Addr
	// prepare checks a config, and returns what applies it.
	prepare(*config.Config) (apply func(), err error)
	describe(*status.Routing)
	findings() []diag.Finding
	close()
	suspend(*Saved)
}

// routedSeat is the seat on a routed network. There a node may have the VIPs without being the holder,
// so the inner seat's hold and release only add and remove them.
type routedSeat struct {
	*seat
	announcer announcer
	probes    *routerProbes
	changed   async.Signal
	// holderMoved is Options.Moved.
	holderMoved func(holding bool)
	holding     bool
	// present is seat.held, for other goroutines.
	present atomic.Bool
	// err is why the latest advertise failed, if it did.
	err     atomic.Pointer[error]
	undoARP func() error
}

func (r *routedSeat) forCluster() (cluster.Seat, *cluster.Routing) {
	s := r.seat.forCluster()
	s.Changed, s.Link, s.Hold, s.Release, s.Evict = r.changed, r.link, r.beginHolding, r.endHolding, r.evictRemote
	s.Wake = r.wakeOnceRouted
	return s, &cluster.Routing{Advertise: r.advertise, Standbys: r.hasStandbyRoutes(), Routers: r.announcer.routers}
}

// hasStandbyRoutes is true for BGP, which can rank routes.
func (r *routedSeat) hasStandbyRoutes() bool {
	_, ranked := r.announcer.(*bgpAnnouncer)
	return ranked
}

func (r *routedSeat) run(ctx context.Context) {
	var parts sync.WaitGroup
	defer parts.Wait()
	parts.Go(func() { r.announcer.run(ctx) })
	parts.Go(func() { r.probes.run(ctx) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.host.Changed():
			r.changed.Notify()
		}
	}
}

// link is down until the routers have been tried, so that a node which cannot announce is not the first holder.
func (r *routedSeat) link() cluster.Link {
	link := r.seat.link()
	tried, failing := r.announcer.readiness()
	link.Up, link.CannotAnnounce, link.RouteIgnored = link.Up && tried, tried && failing || r.failure() != nil, r.probes.ignored()
	return link
}

func (r *routedSeat) failure() error {
	if err := r.err.Load(); err != nil {
		return *err
	}
	return nil
}

func (r *routedSeat) beginHolding() error {
	err := r.hold()
	r.present.Store(r.held)
	r.setHolding(r.holding || err == nil)
	return err
}

func (r *routedSeat) endHolding() error {
	r.setHolding(false)
	return nil
}

func (r *routedSeat) setHolding(holding bool) {
	if r.probes.setActive(holding); r.holding != holding {
		r.holding = holding
		r.holderMoved(holding)
	}
}

// evictRemote spares the clients on this host, which keep using this node for as long as it has the VIPs.
func (r *routedSeat) evictRemote() {
	r.balancer.ResetBecause("vip-moved", func(flow balancer.Flow) bool { return r.isVIP(flow.Destination) && !r.isVIP(flow.Client) })
	// With local forwarding, the servers have the sockets.
	r.warnOfTimeouts(r.host.Reset(func(c vip.Connection) bool { return !r.isVIP(c.Remote) }))
}

// wakeOnceRouted waits for the routers, because a client answers only once in 500 ms, and that answer must come here.
func (r *routedSeat) wakeOnceRouted(ctx context.Context, clients []cluster.Connection) int {
	r.probes.awaitRoutes(ctx)
	return r.wake(ctx, clients)
}

// advertise never announces a VIP that the host does not have.
func (r *routedSeat) advertise(route cluster.Route) {
	var err error
	if route.Present && !r.holding {
		if err = r.hold(); err != nil {
			route.Preference = cluster.Withdrawn
		}
	}
	if failure := r.announcer.announce(route.Preference); err == nil {
		err = failure
	}
	if !route.Present && (r.held || r.host.Link().Leased > 0) {
		r.warnOfTimeouts(r.release())
		r.evict()
	}
	r.present.Store(r.held)
	if failedBefore := r.failure() != nil; failedBefore != (err != nil) {
		defer r.changed.Notify()
	}
	r.err.Store(&err)
}
