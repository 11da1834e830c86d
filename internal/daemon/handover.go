package daemon

import (
	"context"
	"errors"
)

// Handover moves the VIP, and returns once it has moved.
func (d *daemon) Handover(ctx context.Context, node string) (string, error) {
	if d.failover == nil {
		return "", errors.New("the config has no vip, so there is nothing to hand over")
	}
	return d.failover.Handover(ctx, node)
}
