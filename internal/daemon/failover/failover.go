// Package failover is the half of the daemon that a config with a vip adds: it
// connects the election to this host's addresses and balancer.
package failover

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/daemon/forwarding"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/vip"
)

// Options are what a Failover is made from.
type Options struct {
	Config *config.Config
	// Hashes are those of Config.
	Hashes   config.Hashes
	NodeName string
	Logger   *zap.Logger
	// HostDied is called on the holder when a member's host has died.
	HostDied func(netip.Addr)
	// Moved is called when this node has taken or released the VIP. It must not block.
	Moved func(holding bool)
	// Saved is the zero value unless this program takes over from another.
	Saved Saved
}

// Failover is this node's part in holding the VIP.
type Failover struct {
	// Cluster is nil until Attach.
	Cluster *cluster.Node
	options Options
	seat    *seat
	// routed is nil on a LAN.
	routed *routedSeat
	// steering is the method in use, which is never auto.
	steering config.Steering
	// secrets are those in use; only Open and Configure touch them.
	secrets []string
	peers   atomic.Pointer[[]string]
}

// Open checks that this process may hold the VIP, and changes nothing on the host.
func Open(options Options) (*Failover, error) {
	secrets, err := readSecrets(options.Config)
	if err != nil {
		return nil, err
	}
	var host *vip.Host
	if locks := options.Saved.Locks; locks != nil {
		host, err = vip.Resume(hostOptions(options.Config), locks)
		options.Saved.Locks = nil
	} else {
		host, err = vip.Open(hostOptions(options.Config))
	}
	if err != nil {
		return nil, err
	}
	f := &Failover{options: options, secrets: secrets, seat: &seat{host: host, vips: options.Config.VIPs, logger: options.Logger, moved: options.Moved, held: options.Saved.Holding}}
	f.peers.Store(&options.Config.Peers)
	f.resolvePeers(context.Background())
	return f, nil
}

// Attach loads the steering toward a balancer, and prepares the election.
// Requests from other members go to answer.
func (f *Failover) Attach(b *balancer.Balancer, forwarder *forwarding.Forwarder, answer func(context.Context, []byte) ([]byte, error)) (err error) {
	cfg := f.options.Config
	f.seat.balancer, f.seat.forwarder = b, forwarder
	if err := f.openRouting(); err != nil {
		return err
	}
	if err := f.openSteering(); err != nil {
		return err
	}
	options := cluster.Options{
		Name: f.options.NodeName, Version: status.Version, VIPs: cfg.VIPs, Port: cfg.GossipPort,
		Seat: f.seat.forCluster(), Logger: f.options.Logger, Answer: answer, Settings: settings(cfg, f.options.Hashes, f.secrets),
		HostDied:      f.options.HostDied,
		ClientAnswers: f.clientAnswers,
	}
	if f.routed != nil {
		options.Seat, options.Routing = f.routed.forCluster()
	}
	if state := f.options.Saved.Cluster; state != nil {
		f.Cluster, err = cluster.Resume(options, state)
	} else {
		f.Cluster, err = cluster.New(options)
	}
	if err != nil {
		return err
	}
	if memory := f.options.Saved.Memory; memory != nil {
		_ = f.Cluster.Remember(memory) // the state directory and the members have it too
	}
	f.Cluster.SetBackends(nil)
	b.WatchArrivals(f.noteArrival)
	return nil
}

// Run takes part in the election until ctx ends, and then hands the VIP over.
func (f *Failover) Run(ctx context.Context) error {
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	var watcher sync.WaitGroup
	watcher.Go(func() { f.seat.host.Run(watching) })
	watcher.Go(func() { async.Repeat(watching, peersInterval, nil, func() { f.resolvePeers(watching) }) })
	if f.routed != nil {
		watcher.Go(func() { f.routed.run(watching) })
	}
	defer watcher.Wait()
	defer stopWatching()
	return f.Cluster.Run(ctx)
}

// Close undoes Open and Attach.
func (f *Failover) Close() {
	err := errors.Join(f.closeRouting(), f.seat.host.Close())
	if f.seat.steering != nil {
		err = errors.Join(f.seat.steering.Close(), err)
	}
	if err != nil {
		f.options.Logger.Warn("cannot close the VIP's sockets and steering", zap.Error(err))
	}
}

// Reload replaces the config current with next, unless applyRest fails. It
// reports whether the secrets changed, which comparing the configs cannot tell.
func (f *Failover) Reload(current, next *config.Config, applyRest func() error) (newSecrets bool, err error) {
	secrets, err := readSecrets(next)
	if err != nil {
		return false, err
	}
	applyRouting, err := f.routed.prepare(next)
	if err != nil {
		return false, err
	}
	if err = f.seat.steer(steeredPorts(next)); err == nil {
		err = applyRest()
	}
	if err != nil {
		return false, errors.Join(err, f.seat.steer(steeredPorts(current)))
	}
	applyRouting()
	f.peers.Store(&next.Peers)
	newSecrets, f.secrets = !slices.Equal(secrets, f.secrets), secrets
	return newSecrets, f.Cluster.Configure(settings(next, next.Hashes(), secrets))
}

// CanSteer reports whether Reload could apply a config, which it cannot if the daemon began with no need to steer.
func (f *Failover) CanSteer(cfg *config.Config) bool {
	return f.seat.steering != nil || len(cfg.SteeringMethods()) == 0
}

// Host returns this machine's side of the VIPs.
func (f *Failover) Host() *vip.Host { return f.seat.host }

// Interface returns the first VIP's, or "" while there is none.
func (f *Failover) Interface() string {
	if places := f.seat.host.Link().Places; len(places) > 0 {
		return places[0].Interface
	}
	return ""
}
