package daemon

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/internal/async"
)

const (
	// lingerLease outlasts two lost requests, and lets the VIP move soon after the command is interrupted.
	lingerLease   = 4 * time.Second
	lingerRenewal = 500 * time.Millisecond
)

// askToLinger asks the holder to keep the VIP, if it is one of hosts. It reports whether a move might reset any client.
func (d *daemon) askToLinger(ctx context.Context, hosts []netip.Addr, linger bool) (hasClients bool) {
	seen := d.snapshot()
	if !slices.Contains(hosts, seen.Holder.Address) {
		return false
	}
	holder := seen.Holder.Address
	if seen.Holding {
		holder = netip.Addr{}
	}
	a, err := d.ask(ctx, holder, peerRequest{Linger: linger, Leave: !linger}) // an older holder has no count, and hands over at once
	return a.Connections > 0 || err != nil
}

// holdVIPBack keeps the VIP on a holder among hosts, even once it is drained, until letGo is called.
func (d *daemon) holdVIPBack(ctx context.Context, hosts []netip.Addr) (letGo func()) {
	d.askToLinger(ctx, hosts, true)
	renewing, stop := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for async.Sleep(renewing, lingerRenewal) {
			d.askToLinger(ctx, hosts, true)
		}
	})
	return func() {
		stop()
		renewer.Wait()
		if ctx.Err() == nil {
			d.askToLinger(ctx, hosts, false)
		}
	}
}

// linger starts or ends the delay of this node's handover, and counts the clients that it would reset.
func (d *daemon) linger(start bool) (clients int) {
	var delay time.Duration
	if start {
		delay = lingerLease
	}
	ctx, cancel := context.WithTimeout(context.Background(), peerTimeout)
	defer cancel()
	_ = d.failover.Cluster.DelayDrain(ctx, delay) // it fails only when the election has stopped
	vips := d.config.Load().VIPs
	return len(d.forwarder.LocalClients()) + len(slices.DeleteFunc(d.balancer.Flows(), func(flow balancer.Flow) bool { return !slices.Contains(vips, flow.Destination.Addr()) }))
}
