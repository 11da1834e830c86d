package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/async"
)

const clusterPollInterval = time.Second

// snapshot returns the cluster as this node sees it. Without a VIP it has no members and no holder.
func (d *daemon) snapshot() cluster.Snapshot {
	if d.failover == nil {
		return cluster.Snapshot{}
	}
	return d.failover.Cluster.Snapshot()
}

// followCluster passes changes in the cluster to the services, the state files and the log.
func (d *daemon) followCluster(ctx context.Context) error {
	warnings := warningLog{logger: d.eventLog, plain: d.log.Logger, delay: clusterWarningDelay}
	async.Repeat(ctx, clusterPollInterval, d.failover.Cluster.Changed(), func() {
		snapshot := d.updateMembers()
		d.services.ApplyDrains()
		d.state.drains.Changed()
		d.state.network.Changed()
		d.http.SetNodeAddress(snapshot.Address)
		warnings.update(d.failover.Warnings(snapshot))
	})
	return nil
}

// followServices tells the election at once which services have a backend.
func (d *daemon) followServices(ctx context.Context) error {
	for {
		d.publishServices()
		select {
		case <-ctx.Done():
			return nil
		case <-d.services.Changed():
		}
	}
}

func (d *daemon) publishServices() {
	settled := map[string]bool{}
	for name, availability := range d.services.Availability() {
		if !availability.Unsettled {
			settled[name] = availability.Serving
		}
	}
	d.failover.Cluster.SetBackends(settled)
	d.forwarder.Changed()
}

// Handover moves the VIP, and returns once it has moved.
func (d *daemon) Handover(ctx context.Context, node string) (string, error) {
	if d.failover == nil {
		return "", errors.New("the config has no vip, so there is nothing to hand over")
	}
	return d.failover.Handover(ctx, node)
}
