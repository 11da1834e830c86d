// Package vip keeps virtual IP addresses on a Linux host: it leases them from
// the kernel, probes for them and announces them by ARP and NDP, and steers
// their ports to a listener that does not bind them.
//
// It decides nothing and keeps no timers. The caller says when to probe, hold,
// renew and announce.
package vip

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/neighbor"
	"github.com/cpvip/cpvip/internal/netif"
)

// Options say which addresses a Host keeps, and where.
type Options struct {
	// Addresses move together.
	Addresses []netip.Addr
	// Interface is where they go. If it is empty, each goes where its subnet is.
	Interface string
	// Prefixes gives the subnet of some of the Addresses, as in 198.51.100.4/29. Where the
	// interface has no route that covers it, Hold adds one, which goes with the address.
	Prefixes []netip.Prefix
	// Peers are the nodes' own addresses. Of several interfaces in a VIP's subnet, the one
	// that has one of them is used. An Interface with no address needs one on another.
	Peers []netip.Addr
	// Routed means that routers bring the clients, and the caller tells them where the addresses are. Those
	// then go on lo unless Interface is set, and the Host neither probes nor announces.
	Routed bool
	// Routers are those by which clients may arrive, beside the host's default gateway.
	Routers []netip.Addr
}

// Host is this machine's side of a set of VIPs. Its methods are safe for concurrent use.
type Host struct {
	options Options
	changed async.Signal
	// closers undo Open, last first.
	closers []func() error
	locks   []lockSocket
	// Reading the state has a socket of its own, so that Hold never waits for it.
	writer, reader *netif.Conn
	watcher        *netif.Watcher
	waker          *waker

	// refreshing lets one refresh run at a time.
	refreshing sync.Mutex

	mu    sync.Mutex
	peers []netip.Addr
	state netif.State
	// edits counts the changes that this Host has made to addresses, routing and peers.
	edits int
	// sockets has an entry for each VIP while the link is up; VIPs may share one.
	sockets []*neighbor.Socket
	dropped neighbor.Drops
}

// Open locks the addresses for this process, and changes
// nothing. It needs CAP_NET_ADMIN and CAP_NET_RAW, and fails with ErrBusy if
// another process has the lock. A missing interface is no error: it shows in Link.
func Open(options Options) (*Host, error) {
	return open(options, func(i int) (lockSocket, error) { return lock(options.Addresses[i]) })
}

func open(options Options, takeLock func(index int) (lockSocket, error)) (_ *Host, err error) {
	if len(options.Addresses) == 0 {
		return nil, errors.New("no VIP was given")
	}
	if err := netif.CheckCapabilities(); err != nil {
		return nil, err
	}
	options.Addresses, options.Prefixes = slices.Clone(options.Addresses), slices.Clone(options.Prefixes)
	h := &Host{options: options, peers: slices.Clone(options.Peers), changed: async.NewSignal()}
	defer func() {
		if err != nil {
			_ = h.Close()
		}
	}()
	for i := range options.Addresses {
		socket, err := takeLock(i)
		if err != nil {
			return nil, err
		}
		h.locks, h.closers = append(h.locks, socket), append(h.closers, socket.Close)
	}
	for _, conn := range []**netif.Conn{&h.writer, &h.reader} {
		if *conn, err = netif.Dial(); err != nil {
			return nil, err
		}
		h.closers = append(h.closers, func() error { (*conn).Close(); return nil })
	}
	if h.watcher, err = netif.OpenWatcher(); err != nil {
		return nil, err
	}
	h.closers = append(h.closers, h.watcher.Close)
	if h.waker, err = openWaker(options.Addresses); err != nil {
		return nil, err
	}
	h.closers = append(h.closers, h.waker.close)
	return h, h.refresh()
}

// Run keeps Link current until ctx ends. It also removes the routing rules of
// a VIP whose lease has ended, such as those that a killed process left.
func (h *Host) Run(ctx context.Context) {
	var last netif.State
	for retry := true; h.watcher.Wait(ctx, last, retry); {
		last, retry = netif.State{}, true
		if errors.Join(h.refresh(), h.removeStaleRouting()) == nil {
			h.mu.Lock()
			last = h.state
			_, foreign := last.Foreign()
			h.mu.Unlock()
			retry = last.Problem != nil || foreign
		}
	}
}

// SetPeers replaces Options.Peers, for names that resolve late or change.
func (h *Host) SetPeers(peers []netip.Addr) error {
	h.mu.Lock()
	same := slices.Equal(peers, h.peers)
	if !same {
		h.peers = slices.Clone(peers)
		h.edits++
	}
	h.mu.Unlock()
	if same {
		return nil
	}
	return h.refresh()
}

// Close frees the host's sockets and locks, after Run has returned. Addresses
// that are still held stay until their lease ends.
func (h *Host) Close() error {
	h.mu.Lock()
	sockets := h.sockets
	h.sockets = nil
	h.mu.Unlock()
	closeSockets(sockets)
	var errs []error
	for _, closer := range slices.Backward(h.closers) {
		errs = append(errs, closer())
	}
	h.closers = nil
	return errors.Join(errs...)
}

// Changed receives when Link or Sightings may have something new.
func (h *Host) Changed() <-chan struct{} { return h.changed }
