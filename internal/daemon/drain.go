package daemon

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/async"
)

const (
	drainPollInterval = 100 * time.Millisecond
	// drainMoveTimeout is how long a drained holder is given to find a successor.
	drainMoveTimeout = 8 * time.Second
)

// Drain takes a host out of service, and returns once it has neither the VIP nor a connection.
func (d *daemon) Drain(ctx context.Context, host string, timeout time.Duration) (string, error) {
	deadline := time.Now().Add(timeout)
	target, err := d.lookUpHost(ctx, host)
	if err != nil {
		return "", err
	}
	name, addresses := target.name, target.addresses
	letVIPGo := func() {}
	if timeout > 0 {
		letVIPGo = d.holdVIPBack(ctx, addresses)
	}
	if err := d.drainUnlessLast(ctx, name, addresses); err != nil {
		letVIPGo()
		return "", err
	}
	unsaved := d.saved(d.state.drains)
	async.Poll(ctx, drainPollInterval, deadline, func() bool { return !d.vipMustMove(addresses) || !d.askToLinger(ctx, addresses, timeout > 0) })
	letVIPGo()
	message := name + " is drained"
	moved := async.Poll(ctx, drainPollInterval, time.Now().Add(drainMoveTimeout), func() bool { return !d.vipMustMove(addresses) })
	async.Poll(ctx, drainPollInterval, deadline, func() bool {
		open, err := d.countConnections(ctx, peerRequest{Drained: addresses})
		return open == 0 && err == nil
	})
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	reset, err := d.countConnections(ctx, peerRequest{Drained: addresses, Reset: true})
	// Check this last, since another node may have become eligible while the connections ended.
	if slices.Contains(addresses, d.snapshot().Holder.Address) {
		message += ", but keeps the VIP, since no other node can take it"
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("%s, but may still have connections: %w", message, err)
	case !moved:
		return "", fmt.Errorf("%s is drained, but the VIP has not settled on another node: `cpvip status` shows why", name)
	case reset > 0:
		message += fmt.Sprintf("; %d of its connections were reset", reset)
	}
	return message + target.note + unsaved, nil
}

// vipMustMove reports whether the VIP is on hosts or on no node, although another node could take it.
func (d *daemon) vipMustMove(hosts []netip.Addr) bool {
	seen := d.snapshot()
	vacant := !seen.Holder.Address.IsValid() && !seen.Blocked
	return (vacant || slices.Contains(hosts, seen.Holder.Address)) &&
		slices.ContainsFunc(seen.Members, func(m cluster.Member) bool {
			return m.Alive && !m.Drained && (vacant || servesAsMuch(m, seen.Holder))
		})
}

// servesAsMuch is the election's rule for which node may replace a drained holder.
func servesAsMuch(m, holder cluster.Member) bool {
	return len(without(m.NoBackend, holder.NoBackend)) == 0 &&
		len(without(m.Unreachable, slices.Concat(holder.NoBackend, holder.Unreachable))) == 0
}

// Undrain puts a host back in service.
func (d *daemon) Undrain(ctx context.Context, host string) (string, error) {
	target, err := d.lookUpHost(ctx, host)
	if err == nil && d.services.DrainedUpstream(target.addresses) {
		err = fmt.Errorf("%s is drained in the cluster that this node follows: run `cpvip undrain` there", target.name)
	}
	if err == nil {
		err = d.setDrained(ctx, d.services.Expand(target.addresses), false)
	}
	if err != nil {
		return "", err
	}
	return target.name + " is in service" + target.note + d.saved(d.state.drains), nil
}

// setDrained returns once the members and the balancer know. The caller saves the change.
func (d *daemon) setDrained(ctx context.Context, hosts []netip.Addr, drained bool) error {
	defer d.services.ApplyDrains()
	return d.drains.SetDrained(ctx, hosts, drained)
}
