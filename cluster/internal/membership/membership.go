// Package membership keeps a node in a gossip cluster. It tracks the members,
// the services that they can serve and the drained hosts, carries requests
// between members, and rejoins those that go missing.
//
// It has no election. One can be built on top, and sends its messages through it.
package membership

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/drains"
	"github.com/cpvip/cpvip/internal/gossip"
	"github.com/cpvip/cpvip/internal/resolve"
)

// Options are fixed for the life of a Membership, apart from its Settings.
type Options struct {
	// Meta is what this node first tells the others about itself.
	Meta gossip.Meta
	// VIPs are never taken for a peer's address. The first one identifies the cluster; see label.go.
	VIPs []netip.Addr
	// ListenOnVIP lets nodes join through the VIPs while this host has them.
	ListenOnVIP bool
	Port        uint16
	Logger      *zap.Logger
	Settings

	// InterfaceAddresses returns the host's own addresses on the interfaces that carry the VIPs.
	InterfaceAddresses func() []netip.Addr
	// OnChange is called when the members or the drains change. It must not block.
	OnChange func()
	// Answer replies to another member's Ask.
	Answer func(ctx context.Context, request gossip.Request) ([]byte, error)

	// Receive, if set, gets every message that is not a request or a reply. It must not block.
	Receive func(message gossip.Message)
	// Seeds, if set, returns addresses to join besides those of the missing members.
	Seeds func() []netip.Addr
}

// Settings can change while a Membership runs. It keeps the slices, so do not modify them.
type Settings struct {
	// Peers are addresses or names, and may include this node.
	Peers []string
	// Secrets are shared by the nodes. The first encrypts, and all decrypt.
	Secrets []string
	// ForgetAfter is how long a member that died is missing, unless it is among the peers.
	ForgetAfter time.Duration
}

// Membership is this node's part in the gossip. Its methods are safe for concurrent use.
type Membership struct {
	// Drops counts the gossip that could not be used.
	Drops gossip.Drops

	options Options
	// settings and session are replaced, never modified. There is no session
	// until the host has an address.
	settings atomic.Pointer[Settings]
	session  atomic.Pointer[gossip.Session]
	// sessionErr is why the latest attempt to open a session failed, if it did.
	sessionErr atomic.Pointer[error]
	// label is the one to gossip under, and rememberedLabel the one that the last run ended with.
	label, rememberedLabel atomic.Pointer[netip.Addr]

	memberTable
	// drains are exchanged whole when members join, and every few seconds.
	drains   drains.Book
	resolver resolve.Resolver
	// requests are other members', not answered yet. waiting maps the ID of each of this node's own to a channel for its reply.
	requests chan gossip.Message
	waiting  sync.Map

	// host belongs to the goroutine that calls Start and Run.
	host hostAddresses
	// joining has the addresses to which a join is under way, or has just ended.
	joining sync.Map
	// introduced is the latest session that has joined a member.
	introduced atomic.Pointer[gossip.Session]

	refresh           async.Signal
	suspended, failed atomic.Bool
	background        sync.WaitGroup
}

// New returns a membership that does nothing until Start.
func New(options Options) *Membership {
	m := &Membership{
		options:     options,
		memberTable: memberTable{own: options.Meta, known: map[netip.Addr]Member{}, roster: roster{}, wasListed: map[netip.Addr]bool{}},
		requests:    make(chan gossip.Message, requestBacklog),
		refresh:     async.NewSignal(),
	}
	m.own.VIPs = gossip.NewVIPList(options.VIPs)
	m.settings.Store(&options.Settings)
	m.label.Store(&options.VIPs[0])
	m.resolver.Changed = m.Refresh
	return m
}

// Start opens the gossip port if the host has an address, and fails if the port
// is taken. After a successful Start, call Run.
func (m *Membership) Start(ctx context.Context) error {
	m.awaitFirstLookups(ctx)
	err := m.followAddress()
	if err != nil {
		m.resolver.Close()
	}
	return err
}

// Run keeps this node in the cluster until ctx ends, and then leaves.
func (m *Membership) Run(ctx context.Context) {
	defer m.background.Wait()
	defer m.resolver.Close()
	m.background.Go(func() { m.answerRequests(ctx) })
	async.Repeat(ctx, refreshInterval, m.refresh, func() { m.reconcile(ctx) })
	m.leave()
}

// Fail makes Run end without saying that this node leaves on purpose.
func (m *Membership) Fail() { m.failed.Store(true) }

// Configure replaces the settings.
func (m *Membership) Configure(settings Settings) error {
	m.settings.Store(&settings)
	m.Refresh()
	if session := m.session.Load(); session != nil {
		// Set them now, so that a secret rotation can go on to its next step when this returns.
		return session.SetSecrets(settings.Secrets)
	}
	return nil
}

// Refresh makes Run call Options.InterfaceAddresses and Options.Seeds now, rather than within a second.
func (m *Membership) Refresh() { m.refresh.Notify() }

// Gossiping reports whether the gossip port is open.
func (m *Membership) Gossiping() bool { return m.session.Load() != nil }

// Err returns why the gossip port cannot be opened, or nil.
func (m *Membership) Err() error {
	if err := m.sessionErr.Load(); err != nil {
		return *err
	}
	return nil
}

// Publish changes what this node tells the others about itself.
func (m *Membership) Publish(change func(*gossip.Meta)) {
	if m.changeOwn(change) {
		m.changed()
	}
}

// Send sends a small message as one datagram to each address, member or not. It may be lost.
func (m *Membership) Send(message gossip.Message, to ...netip.Addr) {
	if session := m.session.Load(); session != nil {
		session.Send(message, to...)
	}
}

// Deliver sends a message of any size over TCP. It may block for a few seconds.
func (m *Membership) Deliver(message gossip.Message, to netip.Addr) error {
	session := m.session.Load()
	if session == nil {
		return errors.New("this node has no address to gossip from")
	}
	return session.Deliver(message, to)
}

func (m *Membership) changed() {
	m.options.OnChange()
	m.Refresh()
}
