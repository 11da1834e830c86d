package daemon

import (
	"context"
	"net/netip"
	"slices"
	"sync"
)

// drainState keeps the services' list of drained hosts in step with the
// cluster's. A daemon with no cluster keeps the only copy here.
type drainState struct {
	mu    sync.Mutex
	hosts []netip.Addr
}

// applyDrains returns the drained hosts, once the balancer knows them.
func (d *daemon) applyDrains() []netip.Addr {
	d.drains.mu.Lock()
	defer d.drains.mu.Unlock()
	if d.failover != nil {
		d.drains.hosts = d.failover.Cluster.Drained()
	}
	d.services.SetDrained(d.drains.hosts)
	return d.drains.hosts
}

func (d *daemon) setDrained(ctx context.Context, hosts []netip.Addr, drained bool) error {
	defer d.applyDrains()
	if d.failover != nil {
		return d.failover.Cluster.SetDrained(ctx, hosts, drained)
	}
	d.drains.mu.Lock()
	defer d.drains.mu.Unlock()
	d.drains.hosts = slices.DeleteFunc(slices.Clone(d.drains.hosts), func(a netip.Addr) bool { return slices.Contains(hosts, a) })
	if drained {
		d.drains.hosts = append(d.drains.hosts, hosts...)
	}
	return nil
}
