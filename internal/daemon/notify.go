package daemon

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/notify"
)

// notifyWait is how long a restart waits for the notify command.
const notifyWait = 5 * time.Second

func (d *daemon) configureNotify(cfg *config.Config) {
	d.notify.Configure(notify.Command{Words: cfg.Notify, Timeout: cfg.NotifyTimeout, Variables: func() []string {
		return []string{
			"CPVIP_VIPS=" + strings.Trim(fmt.Sprint(cfg.VIPs), "[]"), "CPVIP_NODE_NAME=" + d.NodeName, "CPVIP_INTERFACE=" + d.failover.Interface(),
		}
	}})
}

func (d *daemon) vipMoved(holding bool) {
	if holding {
		d.notify.Notify(notify.Take)
	} else {
		d.notify.Notify(notify.Release)
	}
}

func (d *daemon) runNotify(ctx context.Context) error {
	return d.notify.Run(ctx, errSuspend, d.state.notify.Changed)
}

// awaitNotify keeps a restart from cutting a command short.
func (d *daemon) awaitNotify(ctx context.Context) error {
	if !async.Poll(ctx, drainPollInterval, time.Now().Add(notifyWait), d.notify.Idle) {
		return errors.New("the notify command is still running: try again when it has ended")
	}
	return nil
}
