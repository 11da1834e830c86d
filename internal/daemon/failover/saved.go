package failover

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/internal/bgp"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/netif"
	"github.com/cpvip/cpvip/internal/resolve"
)

// Saved is what a Failover passes to the next program. It is a format between releases.
type Saved struct {
	Cluster []byte
	// Memory is kept even if the VIPs change, which drops Cluster.
	Memory                         []byte
	GossipDropped, NeighborDropped map[string]uint64

	// Only a holder keeps its locks and its steering. So a standby can come back with any config.
	Holding             bool
	Locks               []int
	Steering            config.Steering
	SteeringDescriptors []int

	// Standby means that Holding is set for a standby on a routed network, which has the VIP too.
	Standby  bool
	BGP      bgp.Saved
	OwnNames []string
}

// FixedKeys are those that cannot change while a node holds the VIP.
var FixedKeys = []string{"vip", "interface", "steering", "gossipPort", "announce", "route.table", "route.protocol"}

// Suspend is Close after a Run that ended by cluster.ErrSuspend, or that never began.
func (f *Failover) Suspend() Saved {
	saved := f.options.Saved
	if f.Cluster != nil {
		saved.Cluster, saved.Holding = f.Cluster.Suspended()
		saved.Memory = f.Cluster.Memory()
		saved.GossipDropped, saved.NeighborDropped = f.dropped(f.Cluster.Snapshot().Dropped)
	}
	f.suspendRouting(&saved)
	if !saved.Holding {
		f.Close()
		return saved
	}
	var hostErr, steeringErr error
	saved.Locks, hostErr = f.seat.host.Suspend()
	if f.seat.steering != nil {
		saved.SteeringDescriptors, steeringErr = f.seat.steering.Suspend()
	}
	saved.Steering = cmp.Or(f.steering, saved.Steering)
	if err := errors.Join(hostErr, steeringErr); err != nil {
		f.options.Logger.Warn("cannot keep the VIP's sockets and steering for the next program", zap.Error(err))
	}
	return saved
}

// dropped adds the counts of the earlier programs in this process.
func (f *Failover) dropped(gossip map[string]uint64) (map[string]uint64, map[string]uint64) {
	return sum(gossip, f.options.Saved.GossipDropped), sum(f.seat.host.Dropped(), f.options.Saved.NeighborDropped)
}

func sum(a, b map[string]uint64) map[string]uint64 {
	total := map[string]uint64{}
	maps.Copy(total, a)
	for reason, count := range b {
		total[reason] += count
	}
	return total
}

// Check reports what would keep a new program from taking part in the election, or from
// keeping the VIP if holding is set. It changes nothing, and works beside a running daemon.
func Check(ctx context.Context, cfg *config.Config, holding bool) error {
	if err := netif.CheckCapabilities(); err != nil || !holding {
		return err
	}
	options := netif.Options(hostOptions(cfg))
	state, err := netif.ReadState(options)
	if err == nil && state.Problem != nil && slices.ContainsFunc(cfg.Peers, resolve.IsName) {
		ctx, cancel := context.WithTimeout(ctx, peersTimeout)
		defer cancel()
		options.Peers = resolve.All(ctx, cfg.Peers)
		state, err = netif.ReadState(options)
	}
	return errors.Join(err, state.Problem)
}
