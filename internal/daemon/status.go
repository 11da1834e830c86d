package daemon

import (
	"context"
	"errors"
	"net/netip"

	"github.com/cpvip/cpvip/internal/follow"
	"github.com/cpvip/cpvip/internal/status"
)

// LocalStatus returns this node's own view.
func (d *daemon) LocalStatus() status.Status {
	cfg := d.config.Load()
	s := status.Status{
		Node:           d.NodeName,
		Version:        status.Version,
		Started:        d.handoff.Started,
		Role:           status.RoleNone,
		Steering:       "none",
		Config:         status.Config{Path: cfg.Path, Hash: cfg.hashes.Full, SharedHash: cfg.hashes.Shared, Loaded: cfg.loaded},
		ServicesSeenBy: d.NodeName,
		Events:         d.latestEvents(),
	}
	s.Services, s.Warnings = d.serviceStatus()
	s.Counters.SplicedBytes = d.balancer.Snapshot().SplicedBytes
	s.Counters.LogLinesDropped = d.log.droppedTotal.Load()
	if d.failover != nil {
		d.failover.Describe(&s)
		s.ClientsToWake += d.forwarder.ClientsToWake()
	}
	d.describeServing(&s)
	if cfg.refusal != nil {
		s.Config.ReloadError = cfg.refusal.Error()
		s.Warnings = append(s.Warnings, status.WarningOf(refusalFinding(cfg.refusal)))
	}
	s.Warnings = append(s.Warnings, d.warnings()...)
	return s
}

// Status shows the services as the holder sees them, since the holder has the connections.
func (d *daemon) Status(ctx context.Context) status.Status {
	s := d.LocalStatus()
	if a, holder, answered := d.askHolder(ctx, peerRequest{Services: true}); answered {
		s.Services, s.ServicesSeenBy = a.Services, holder
		d.describeServing(&s)
	}
	return s
}

// Listing returns what followers get. A node that has not joined yet may know only itself, and must not replace their lists.
func (d *daemon) Listing() (follow.Listing, error) {
	listing := follow.Listing{Nodes: []netip.Addr{}}
	if d.failover != nil {
		seen := d.updateMembers()
		if !seen.Holder.Alive {
			return listing, errors.New("this node is not in contact with a holder")
		}
		for _, member := range seen.Members {
			if member.Alive && member.Address.IsValid() {
				listing.Nodes = append(listing.Nodes, member.Address)
			}
		}
	}
	listing.Services = d.services.Listing()
	return listing, nil
}

// Live returns nil if the daemon is responding.
func (d *daemon) Live(ctx context.Context) error {
	err := errors.Join(d.balancer.Ping(ctx), d.services.Ping(ctx))
	if d.failover != nil {
		err = errors.Join(err, d.failover.Cluster.Ping(ctx))
	}
	return err
}
