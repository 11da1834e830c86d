package daemon

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/daemon/services"
	"github.com/cpvip/cpvip/internal/reexec"
	"github.com/cpvip/cpvip/internal/status"
)

const (
	// takeoverReadTimeout keeps a hanging config file from using up the VIP's lease.
	takeoverReadTimeout = time.Second
	holderPollInterval  = 5 * time.Millisecond
	// holderWait is how long a restarted standby waits for a heartbeat before it answers. One comes at least every second.
	holderWait = 1200 * time.Millisecond
)

// takingOver reports whether a failure now would give the daemon back to the previous program.
func (d *daemon) takingOver() bool {
	select {
	case <-d.ready:
		return false
	default:
		return d.resuming && d.handoff.current().Failure == ""
	}
}

// firstConfig is the file's, or the previous one after a restart that failed.
func (d *daemon) firstConfig(ctx context.Context) (cfg *config.Config, text []byte, err error) {
	if !d.resuming {
		return d.reader.read(ctx, d.ConfigPath)
	}
	if !d.takingOver() {
		// No file is read, since one may be why the restart failed.
		if cfg, err = config.LoadText(d.ConfigPath, d.handoff.Config); err == nil {
			cfg.AssumeSecrets(d.handoff.Previous.Secrets)
			cfg.AssumePasswords(d.handoff.Previous.Passwords)
		}
		return cfg, d.handoff.Config, err
	}
	// Even a daemon that is told to stop must first take over, and then hand the VIP on.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), takeoverReadTimeout)
	defer cancel()
	if cfg, text, err = d.reader.read(ctx, d.ConfigPath); err == nil {
		d.restartChanges, err = d.handoff.compare(cfg)
	}
	return cfg, text, err
}

// finishRestart waits until every part runs and knows the holder, and then records the restart's result.
func (d *daemon) finishRestart(ctx context.Context) error {
	// The election publishes its state after it has answered, so ask twice.
	for range 2 {
		if d.Live(ctx) != nil {
			return ctx.Err()
		}
	}
	if d.failover != nil && d.handoff.Failover.Memory != nil {
		async.Poll(ctx, holderPollInterval, time.Now().Add(holderWait), func() bool { return d.snapshot().Holder.Alive })
	}
	h, r := d.handoff, d.handoff.current()
	reexec.Close(h.Previous.FD)
	if r.Failure != "" {
		d.eventLog.Error("could not restart, and kept the previous program and config: " + strings.Join(strings.Fields(r.Failure), " "))
	} else {
		summary := fmt.Sprintf("restarted in place, from cpvip %s to %s", h.Previous.Version, status.Version)
		r.Message = strings.Join(append([]string{summary}, d.restartChanges...), "\n  ")
		d.eventLog.Info(strings.Join(append([]string{summary}, d.restartChanges...), "; "))
	}
	h.Balancer, h.Services = nil, services.Saved{}
	close(d.ready)
	<-ctx.Done()
	return nil
}

// whenReady keeps a server from answering before a restarted daemon knows its own state. Its clients wait.
func (d *daemon) whenReady(serve func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-d.ready:
			return serve(ctx)
		case <-ctx.Done():
			return nil
		}
	}
}

// suspend makes the parts save themselves when they are closed. Their listeners are kept now, since stopping closes them.
func (d *daemon) suspend() {
	d.suspending = true
	if control := d.control.Load(); control != nil {
		if kept, err := control.Keep(); err == nil {
			d.handoff.Control = []int{kept}
		}
	}
	if d.http != nil {
		d.handoff.HTTP = d.http.Keep()
	}
}
