// Package daemon wires the parts of cpvip into the program that `cpvip run` is.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/admin"
	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/daemon/failover"
	"github.com/cpvip/cpvip/internal/daemon/forwarding"
	"github.com/cpvip/cpvip/internal/daemon/services"
	"github.com/cpvip/cpvip/internal/drains"
	"github.com/cpvip/cpvip/internal/events"
	"github.com/cpvip/cpvip/internal/notify"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/internal/traffic"
)

// Options are what a daemon takes from its process.
type Options struct {
	ConfigPath string
	NodeName   string
	SocketPath string
	StateDir   string
	// SocketOptional and StateDirOptional are set for the default paths, which an
	// unprivileged daemon cannot use. Without a VIP, that raises no warning.
	SocketOptional, StateDirOptional bool

	Log           io.Writer
	LogIsTerminal bool
	// Hangups receives SIGHUP, which reloads the config.
	Hangups chan os.Signal
}

// daemon is a running cpvip. It implements admin.Daemon.
type daemon struct {
	Options
	log           *logOutput
	connectionLog *connectionLog
	events        events.Store
	// recorded receives when there are events to share and save.
	recorded async.Signal
	traffic  traffic.History
	// eventLog writes to the log and also to the events in status.
	eventLog *zap.Logger
	systemd  notifier

	// reloading lets one reload run at a time; readers need only config.
	reloading *semaphore.Weighted
	reader    configReader
	config    atomic.Pointer[activeConfig]

	balancer  *balancer.Balancer
	services  *services.Set
	forwarder *forwarding.Forwarder
	http      *admin.HTTP
	control   atomic.Pointer[admin.Control]
	files     *fileWatcher
	// failover is nil without a VIP.
	failover *failover.Failover

	drains        drains.Store
	pendingDrains pendingDrains
	// membersMu keeps an old view of the members from replacing a newer one.
	membersMu sync.Mutex
	state     stateFiles
	notify    *notify.Runner
	// socketProblem is why there is no control socket, if that deserves a warning.
	socketProblem atomic.Pointer[error]

	// handoff is the state from the last program if resuming is set, and becomes that for the next one.
	handoff              *handoff
	resuming, suspending bool
	restartChanges       []string
	restartsMu           sync.Mutex
	// ready is closed once a restart has ended, or at once after an ordinary start.
	ready chan struct{}
	stop  context.CancelCauseFunc
	// closers undo open, last first.
	closers []func()
}

func newDaemon(options Options, h *handoff, resuming bool) *daemon {
	d := &daemon{Options: options, handoff: h, resuming: resuming, reloading: semaphore.NewWeighted(1), ready: make(chan struct{})}
	d.recorded = async.NewSignal()
	d.events.Add(h.Events...)
	d.traffic.Backfill(h.Traffic, time.Now())
	if !resuming {
		close(d.ready)
	}
	return d
}

// run is one life of the daemon. If it ends with suspending set, handoff has the state.
func (d *daemon) run(ctx context.Context) error {
	ctx, d.stop = context.WithCancelCause(ctx)
	defer d.stop(nil)
	defer func() {
		for _, closer := range slices.Backward(d.closers) {
			closer()
		}
	}()
	if err := d.open(ctx); err != nil {
		if d.takingOver() {
			d.suspend()
		} else if ctx.Err() != nil && !d.resuming {
			return nil
		}
		return err
	}

	// They stop in reverse order.
	components := []component{
		{"health checks", abandonAfter(hungStopWait, d.services.Run)},
		{"HTTP server", abandonAfter(hungStopWait, d.whenReady(func(ctx context.Context) error { return d.http.Serve(ctx, d) }))},
	}
	if d.failover == nil {
		components = append(components, component{"node address watcher", d.followNodeAddress})
	} else {
		components = append(components, component{"notify command", d.whenReady(d.runNotify)},
			component{"cluster watcher", d.followCluster}, component{"service watcher", d.followServices}, component{"election", d.failover.Run},
			component{"forwarder", d.forwarder.Run})
	}
	components = append(components,
		component{"event sharer", d.shareEvents},
		component{"traffic recorder", d.recordTraffic},
		component{"list saver", d.saveFollowed},
		component{"control socket", d.whenReady(d.serveSocket)},
		component{"file watcher", abandonAfter(0, d.files.run)},
		component{"warning logger", d.logWarnings},
		component{"reloader", d.whenReady(d.reloadOnHangup)},
		component{"systemd notifier", func(ctx context.Context) error { return d.systemd.run(ctx, d.Live) }},
	)
	if d.resuming {
		components = append(components, component{"restart", d.finishRestart})
	} else {
		d.eventLog.Info(fmt.Sprintf("cpvip %s started on %s", status.Version, d.NodeName), zap.String("config", d.config.Load().Path),
			events.Member(d.NodeName, events.Joined).ByThisNode().Field())
	}
	err := runComponents(ctx, components, func() (cause error) {
		if errors.Is(context.Cause(ctx), errSuspend) || ctx.Err() == nil && d.takingOver() {
			d.suspend()
			return errSuspend
		}
		if ctx.Err() == nil {
			return cluster.ErrFailed
		}
		return nil
	})
	switch {
	case d.suspending:
	case err != nil:
		d.eventLog.Error(fmt.Sprintf("cpvip failed on %s: %s", d.NodeName, oneLine(err)), events.Member(d.NodeName, events.Missing).ByThisNode().Field())
	default:
		d.eventLog.Info("cpvip stopped on "+d.NodeName, events.Member(d.NodeName, events.Left).ByThisNode().Field())
	}
	return err
}
