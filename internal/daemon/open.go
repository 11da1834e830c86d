package daemon

import (
	"context"
	"net/netip"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/internal/admin"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/daemon/failover"
	"github.com/cpvip/cpvip/internal/daemon/services"
	"github.com/cpvip/cpvip/internal/drains"
	"github.com/cpvip/cpvip/internal/events"
	"github.com/cpvip/cpvip/internal/notify"
)

// open makes the daemon's parts. The balancer is the first to run and the last to
// stop, since its clients stall for as long as it is suspended.
func (d *daemon) open(ctx context.Context) error {
	cfg, text, err := d.firstConfig(ctx)
	if err != nil {
		return err
	}
	d.activate(cfg, text)
	d.log = openLog(cfg.Log, d.Log, d.LogIsTerminal)
	d.log.droppedTotal.Store(d.handoff.LogLinesDropped)
	d.eventLog = (&events.Recorder{Store: &d.events, Node: d.NodeName, Started: d.handoff.Started, Added: d.recorded.Notify}).Tee(d.log.Logger)
	d.connectionLog = openConnectionLog(d.log, d.handoff.Unlogged)
	d.notify = notify.NewRunner(d.handoff.Notify, d.log.Logger)
	d.systemd.logger = d.log.Logger
	d.onClose(func() {
		if d.suspending {
			d.handoff.Unlogged, d.handoff.LogLinesDropped = d.connectionLog.take(), d.log.droppedTotal.Load()+uint64(d.connectionLog.unwritten.Load())
		} else {
			d.connectionLog.close()
			d.log.close()
		}
	})
	if err := d.startBalancer(cfg.Log.Connections); err != nil {
		return err
	}
	d.forwarder = d.newForwarder(cfg)
	d.onClose(func() {
		d.systemd.close()
		// Before the balancer stops, since a slow reader of the log takes time.
		if d.suspending {
			d.handoff.Events, d.handoff.Traffic, d.handoff.Notify = d.events.Records(), d.traffic.Series(), d.notify.State()
			d.connectionLog.close()
			d.log.close()
		}
	})

	// Take the locks first, so that nothing is changed if another daemon is running.
	if err := d.openFailover(cfg); err != nil {
		return err
	}
	if err := d.openSocket(); err != nil {
		return err
	}
	d.http, d.handoff.HTTP = admin.ResumeHTTP(cfg.HTTP, d.handoff.HTTP, d.log.Logger), nil
	d.onClose(d.http.Close)
	if err := d.openServices(cfg); err != nil {
		return err
	}
	d.files = d.newFileWatcher()
	d.configureNotify(cfg)
	// Before the election, so that a drained node does not take the VIP.
	d.onClose(d.openState(cfg.VIPs))
	if d.failover != nil {
		d.attachForwarder()
	}
	return nil
}

func (d *daemon) onClose(closer func()) { d.closers = append(d.closers, closer) }

func (d *daemon) startBalancer(logConnections bool) (err error) {
	options := balancer.Options{
		Logger:        d.eventLog,
		ConnectFailed: func(service string, backend netip.AddrPort) { d.services.ConnectFailed(service, backend) },
	}
	if d.resuming {
		d.balancer, err = balancer.Resume(options, d.handoff.Balancer)
	} else {
		d.balancer, err = balancer.New(options)
	}
	if err != nil {
		return err
	}
	d.logConnections(logConnections)
	d.drains = &drains.Book{}
	d.services = services.New(d.balancer, func() []netip.Addr { return d.drains.Drained() }, d.eventLog)

	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_ = d.balancer.Run(ctx) // it fails only when it is run twice
	}()
	d.onClose(func() {
		if d.suspending {
			d.handoff.Balancer = d.balancer.Suspend(d.handoff.Failover.Holding)
		}
		stop()
		<-stopped
	})
	return nil
}

func (d *daemon) openFailover(cfg *config.Config) (err error) {
	if len(cfg.VIPs) == 0 {
		return nil
	}
	d.failover, err = failover.Open(failover.Options{
		Config: cfg, Hashes: d.config.Load().hashes, NodeName: d.NodeName, Logger: d.eventLog,
		HostDied: d.hostDied, Saved: d.handoff.Failover, Moved: d.vipMoved,
	})
	if err != nil {
		return err
	}
	d.onClose(func() {
		if d.suspending {
			d.handoff.Failover = d.failover.Suspend()
		} else {
			d.failover.Close()
		}
	})
	return nil
}

func (d *daemon) openServices(cfg *config.Config) (err error) {
	d.drains.Restore(d.handoff.Drains)
	if d.resuming {
		err = d.services.Resume(d.handoff.Services, cfg)
	} else {
		err = d.services.Apply(cfg)
	}
	if err != nil {
		return err
	}
	d.onClose(func() {
		if d.suspending {
			d.handoff.Services, d.handoff.Drains = d.services.Save(), d.drains.Records()
		}
	})
	if d.failover == nil {
		return nil
	}
	if err := d.failover.Attach(d.balancer, d.forwarder, d.servePeer); err != nil {
		return err
	}
	d.drains = d.failover.Drains()
	d.drains.Restore(d.handoff.Drains)
	d.publishServices()
	return nil
}
