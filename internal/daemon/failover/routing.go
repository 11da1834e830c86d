package failover

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/bgp"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/internal/steer"
)

const (
	// usualHoldTime is the longest default among BGP daemons, for sessions that are not cpvip's.
	usualHoldTime = 4 * time.Minute
	// releaseTime is well above the time for which the election keeps a route after a handover.
	releaseTime = 5 * time.Second
	releasePoll = 20 * time.Millisecond
)

var errCannotAnnounce = errors.New("this node cannot announce the VIP to any router")

func routeLifetime(cfg *config.Config) time.Duration {
	if cfg.Announce == config.AnnounceBGP {
		return cfg.BGP.HoldTime
	}
	return usualHoldTime
}

// openRouting does nothing on a LAN.
func (f *Failover) openRouting() error {
	cfg, saved := f.options.Config, f.options.Saved
	if cfg.Announce != config.AnnounceBGP {
		saved.BGP.Close()
		f.options.Saved.BGP = bgp.Saved{}
	}
	if !cfg.Routed() {
		return nil
	}
	r := &routedSeat{seat: f.seat, changed: async.NewSignal(), holderMoved: f.seat.moved, holding: saved.Holding && !saved.Standby}
	f.seat.moved = func(bool) {}
	r.present.Store(saved.Holding)
	if cfg.Announce == config.AnnounceBGP {
		r.announcer = newBGPAnnouncer(f.options, r.changed.Notify)
	} else {
		r.announcer = &kernelAnnouncer{routes: hostRoutes(cfg), host: f.seat.host, logger: f.options.Logger}
	}
	r.probes = &routerProbes{routers: r.announcer.routers, changed: r.changed.Notify, wake: async.NewSignal()}
	r.probes.setActive(r.holding)
	apply, err := r.prepare(cfg)
	if err != nil {
		return err
	}
	apply()
	if r.undoARP, err = steer.IgnoreARP(cfg.VIPs, cfg.NFTablesPort()); err != nil {
		r.undoARP = func() error { return nil }
		f.options.Logger.Info("this node will answer ARP for the VIP, which matters only if that is in the subnet of one of its interfaces", zap.Error(err))
	}
	f.routed = r
	return nil
}

func (f *Failover) closeRouting() error {
	if f.routed == nil || f.routed.undoARP == nil {
		return nil
	}
	f.routed.announcer.close()
	return f.routed.undoARP()
}

// suspendRouting keeps the sessions even on a node that announces nothing.
func (f *Failover) suspendRouting(saved *Saved) {
	r := f.routed
	if r == nil {
		return
	}
	r.announcer.suspend(saved)
	_ = r.undoARP() // the table also goes with its socket
	r.undoARP = nil // so that Close leaves the rest
	if f.Cluster != nil {
		saved.Standby, saved.Holding = !saved.Holding, saved.Holding || r.held
	}
}

// prepare checks a config, and returns what applies it. r may be nil.
func (r *routedSeat) prepare(cfg *config.Config) (apply func(), err error) {
	if r == nil {
		return func() {}, nil
	}
	applyToAnnouncer, err := r.announcer.prepare(cfg)
	return func() {
		r.probes.configure(cfg)
		applyToAnnouncer()
	}, err
}

// HasVIP reports whether a restart would keep the VIP on this host. On a routed network, a standby may have it too.
func (f *Failover) HasVIP() bool {
	return f.routed != nil && f.routed.present.Load() || f.Cluster.Snapshot().Holding
}

// AwaitRelease gives a former holder with `announce: route` the time to remove the VIP, which it keeps while routers may still send to it.
func (f *Failover) AwaitRelease(ctx context.Context) {
	if r := f.routed; r != nil && !r.hasStandbyRoutes() {
		async.Poll(ctx, releasePoll, time.Now().Add(releaseTime), func() bool { return !r.present.Load() || f.Cluster.Snapshot().Holding })
	}
}

func (r *routedSeat) findings() []diag.Finding {
	findings := r.announcer.findings()
	if err := r.failure(); err != nil {
		findings = append(findings, diag.HolderFault.New("this node cannot announce the VIP: %v", err))
	}
	return append(findings, r.probes.findings()...)
}

func (r *routedSeat) describe(cfg *config.Config, own cluster.Member) *status.Routing {
	described := &status.Routing{Announce: string(cfg.Announce), Route: own.Route}
	r.announcer.describe(described)
	described.Forwarded = r.probes.verdict(netip.Addr{})
	for i, session := range described.Sessions {
		if address, err := netip.ParseAddr(session.Router); err == nil {
			described.Sessions[i].Forwarded = r.probes.verdict(address)
		}
	}
	return described
}
