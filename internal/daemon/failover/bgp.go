package failover

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/bgp"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/status"
)

const (
	// The names under `nodes` are looked up every namesInterval, or every peersInterval while no router applies.
	namesInterval = 30 * time.Second
	// backupPrepend is more than the routers between any two nodes of a five-stage fabric, so that
	// a standby's own router prefers the holder too.
	backupPrepend = 6
	// rankedStandbys bounds the AS path. Any further standbys have equal routes.
	rankedStandbys = 8
	minBFDInterval = 50 * time.Millisecond
)

// bgpAnnouncer is `announce: bgp`.
type bgpAnnouncer struct {
	speaker *bgp.Speaker
	vips    []netip.Addr
	// tried stays set, so that a reload which adds a router takes no link down.
	tried   atomic.Bool
	applied atomic.Pointer[[]diag.Finding]

	mu  sync.Mutex
	cfg *config.Config
	// names are this node's. None is forgotten, since a DNS failure must not end a session.
	names   []string
	running bool
}

func newBGPAnnouncer(options Options, changed func()) *bgpAnnouncer {
	saved := options.Saved
	b := &bgpAnnouncer{vips: options.Config.VIPs, names: append([]string{options.NodeName}, saved.OwnNames...)}
	b.speaker = bgp.New(bgp.Options{VIPs: b.vips, Logger: options.Logger, Changed: changed}, saved.BGP)
	b.tried.Store(saved.Holding)
	return b
}

// routeFor gives the preference in every attribute, since routers compare different ones: MED only
// within one neighboring AS, local preference only in iBGP, and the AS path only in eBGP.
func routeFor(preference cluster.Preference) bgp.Route {
	const usualLocalPref, step = 100, 10
	level := int(min(preference, cluster.Backup+rankedStandbys) - cluster.Outbidding)
	route := bgp.Route{Announced: true, MED: uint32(step * level), Backup: preference >= cluster.Backup}
	switch {
	case preference == cluster.Withdrawn:
		return bgp.Route{}
	case preference <= cluster.Preferred:
		route.Prepend, route.LocalPref = level, uint32(2*usualLocalPref-step*level)
	default:
		// Below the usual value, a standby's router prefers the holder's route even if it has that by eBGP.
		behind := level - int(cluster.Doubtful-cluster.Outbidding)
		route.Prepend, route.LocalPref = backupPrepend+behind, uint32(usualLocalPref-step-behind)
	}
	return route
}

func (b *bgpAnnouncer) announce(preference cluster.Preference) error {
	b.speaker.Announce(routeFor(preference))
	return nil
}

func (b *bgpAnnouncer) prepare(cfg *config.Config) (func(), error) {
	b.lookUpNames(context.Background(), cfg)
	b.mu.Lock()
	defer b.mu.Unlock()
	_, err := bgp.RoutersOf(cfg, b.names)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.cfg = cfg
		b.apply()
	}, err
}

func (b *bgpAnnouncer) lookUpNames(ctx context.Context, cfg *config.Config) {
	ctx, cancel := context.WithTimeout(ctx, peersTimeout)
	defer cancel()
	found := bgp.OwnNames(ctx, cfg)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.names = slices.Compact(slices.Sorted(slices.Values(append(found, b.names...))))
}

// apply needs mu. It reports whether this node has a router.
func (b *bgpAnnouncer) apply() bool {
	if !b.running {
		return false
	}
	routers, err := bgp.RoutersOf(b.cfg, b.names)
	if errors.Is(err, bgp.ErrNoAddresses) {
		return true // the sessions go on, as while no descriptor is free
	}
	// Then a router misses a node about as soon as the standbys do.
	interval := max(b.cfg.FailoverTime*3/10, minBFDInterval)
	b.speaker.Configure(bgp.Settings{Routers: routers, Communities: b.cfg.BGP.Communities, BFDInterval: interval})
	b.applied.Store(new(bgp.RouterFindings(routers, err)))
	return len(routers) > 0
}

// run follows the host's addresses and names, which decide its routers.
func (b *bgpAnnouncer) run(ctx context.Context) {
	lookedUp := time.Now()
	async.Repeat(ctx, peersInterval, nil, func() {
		b.mu.Lock()
		b.running = true
		cfg, found := b.cfg, b.apply()
		b.mu.Unlock()
		if !found || time.Since(lookedUp) > namesInterval {
			b.lookUpNames(ctx, cfg)
			lookedUp = time.Now()
		}
	})
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running = false
}

func (b *bgpAnnouncer) readiness() (tried, failing bool) {
	// After a restart, the sessions are there only once they have been applied.
	if b.applied.Load() == nil {
		return b.tried.Load(), false
	}
	sessions := b.speaker.Sessions()
	failing = len(bgp.Uncarried(b.vips, sessions)) > 0
	if !failing || !slices.ContainsFunc(sessions, func(s bgp.State) bool { return !s.Tried }) {
		b.tried.Store(true)
	}
	return b.tried.Load(), failing
}

// routers prefers those with a session. The others may be down.
func (b *bgpAnnouncer) routers() []netip.Addr {
	var all, established []netip.Addr
	for _, s := range b.speaker.Sessions() {
		if all = append(all, s.Router.Address.Addr()); s.Established {
			established = append(established, s.Router.Address.Addr())
		}
	}
	if len(established) == 0 {
		return all
	}
	return established
}

func (b *bgpAnnouncer) findings() (findings []diag.Finding) {
	if applied := b.applied.Load(); applied != nil {
		findings = *applied
	}
	return slices.Concat(findings, bgp.Findings(b.vips, b.speaker.Sessions()))
}

func (b *bgpAnnouncer) describe(r *status.Routing) {
	for _, s := range b.speaker.Sessions() {
		r.Sessions = append(r.Sessions, s.Status())
	}
}

func (b *bgpAnnouncer) close() { b.speaker.Close() }

func (b *bgpAnnouncer) suspend(saved *Saved) {
	b.mu.Lock()
	defer b.mu.Unlock()
	saved.BGP, saved.OwnNames = b.speaker.Suspend(), b.names
}
