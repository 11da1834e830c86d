// Package cluster elects, among a few hosts on one LAN, the one that holds a
// set of virtual IP addresses.
//
// There is no quorum, so a single host can serve. The nodes agree by encrypted gossip which one is
// next. Before that node takes the addresses, it checks by ARP or NDP that nothing answers for
// them. The caller supplies a Seat, which adds and removes the addresses.
// Hosts that share no LAN can do the same through routers; see Routing.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/cluster/internal/membership"
	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/gossip"
)

// Node is this host's part in a cluster: the membership, and the election on top
// of it. Its methods are safe for concurrent use.
type Node struct {
	options Options
	logger  *zap.Logger
	boot    uint64
	// settings and backends are replaced, never modified.
	settings atomic.Pointer[Settings]
	backends atomic.Pointer[membership.Backends]

	members  *membership.Membership
	loop     electionLoop
	dialer   dialer
	routed   routedDialer
	clients  clientLists
	arrivals arrivalLog
	// saved is set by Resume, and again when Run ends by ErrSuspend.
	saved *saved

	// changed is the channel that Changed returns.
	changed async.Signal
	// background has the goroutines that Run waits for.
	background sync.WaitGroup
}

// New returns a node that does nothing until Run.
func New(options Options) (*Node, error) { return newNode(options, newBoot()) }

func newNode(options Options, boot uint64) (*Node, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	options.VIPs, options.Settings = slices.Clone(options.VIPs), options.clone()
	options.Seat.setDefaults()
	n := &Node{options: options, logger: cmp.Or(options.Logger, zap.NewNop()), boot: boot, changed: async.NewSignal()}
	n.settings.Store(&options.Settings)
	n.backends.Store(&membership.Backends{})
	n.clients.changed = async.NewSignal()
	n.loop.init(n)
	n.members = membership.New(membership.Options{
		Meta: gossip.Meta{
			Name: options.Name, Release: options.Version, Boot: n.boot, Services: n.loop.latestCatalog.Digest,
			ConfigHash: options.ConfigHash, SharedConfigHash: options.SharedConfigHash,
		},
		VIPs: options.VIPs, ListenOnVIP: true, Port: options.Port, Logger: n.logger, Settings: options.forMembership(),
		InterfaceAddresses: func() []netip.Addr { return options.Seat.Link().Addresses },
		OnChange:           n.membersChanged,
		Answer:             n.answer,
		Receive:            n.receive,
		Seeds:              n.holderSeeds,
	})
	return n, nil
}

// newBoot grows with the clock, so that a restarted holder is followed at once.
func newBoot() uint64 {
	const randomBits = 20
	return uint64(time.Now().UnixMilli())<<randomBits | rand.Uint64N(1<<randomBits)
}

// Run takes part in the cluster until ctx ends, then hands the VIPs over and
// leaves. It fails if the gossip port is taken, and can be called once.
func (n *Node) Run(ctx context.Context) error {
	// Everything else must outlive the election, whose handover needs gossip.
	backgroundCtx, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	defer n.background.Wait()
	defer stopBackground()

	link := n.options.Seat.Link()
	n.members.Publish(func(meta *gossip.Meta) { meta.Eligible = link.Up && !link.Foreign })
	if err := n.members.Start(backgroundCtx); err != nil {
		close(n.loop.ended)
		return err
	}
	n.background.Go(func() { n.members.Run(backgroundCtx) })
	n.background.Go(func() { n.syncClients(backgroundCtx) })
	if suspended := n.loop.run(backgroundCtx, ctx); suspended {
		n.save()
	} else if errors.Is(context.Cause(ctx), ErrFailed) {
		n.members.Fail()
	}
	return nil
}

// Configure replaces the settings, without moving the VIPs.
func (n *Node) Configure(settings Settings) error {
	if err := settings.check(); err != nil {
		return err
	}
	settings = settings.clone()
	n.settings.Store(&settings)
	if err := n.members.Configure(settings.forMembership()); err != nil {
		return err
	}
	n.members.Publish(func(meta *gossip.Meta) {
		meta.ConfigHash, meta.SharedConfigHash = settings.ConfigHash, settings.SharedConfigHash
	})
	n.loop.recheck.Notify()
	return nil
}

// AssumeProbesAnswered makes the node assume that the network answers ARP or NDP probes, until
// a test shows otherwise. Use it to restore a saved Snapshot.ProbesAnswered.
func (n *Node) AssumeProbesAnswered() {
	n.loop.assumed.Store(true)
	n.loop.recheck.Notify()
}

// Changed receives when the members, the drained hosts or this node's address may have changed.
func (n *Node) Changed() <-chan struct{} { return n.changed }

// Ping returns nil once the election's loop has responded.
func (n *Node) Ping(ctx context.Context) error {
	return n.loop.call(ctx, func() error { return nil })
}
