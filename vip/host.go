// Package vip keeps virtual IP addresses on a Linux host: it leases them from
// the kernel, asks and tells the LAN about them by ARP and NDP, and steers
// their ports to a listener that does not bind them.
//
// It decides nothing and keeps no timers. The caller says when to probe, hold,
// renew and announce.
package vip

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/lease"
	"github.com/cpvip/cpvip/internal/nudge"
	"github.com/cpvip/cpvip/internal/vip/neighbor"
)

// Options say which addresses a Host keeps, and where.
type Options struct {
	// Addresses move together.
	Addresses []netip.Addr
	// Interface is where they go. If it is empty, each goes where its subnet is.
	Interface string
}

// Host is this machine's side of a set of VIPs. Its methods are safe for concurrent use.
type Host struct {
	options Options
	changed nudge.Signal
	// closers undo Open, last first.
	closers []func() error
	// Surveys have a socket of their own, so that Hold never waits for one.
	routes, surveys *netlink.Handle
	watcher         *watcher
	waker           *waker

	mu     sync.Mutex
	survey survey
	// edits counts the addresses that this Host has added or removed.
	edits int
	// sockets has an entry for each VIP while the link is up; VIPs may share one.
	sockets []*neighbor.Socket
	dropped neighbor.Drops
}

// Link is the state of the VIPs' interfaces.
type Link struct {
	// Problem is why the VIPs cannot be held now; nil if they can.
	Problem error
	// Places has an entry for each VIP, unless Problem is that one has no interface.
	Places []Place
	// Leased counts the VIPs that are on this host under a lease from Hold,
	// which may be that of an earlier process.
	Leased int
	// Foreign is a VIP that another program put on this host, on ForeignPlace.
	Foreign      netip.Addr
	ForeignPlace Place
}

// Place is an interface that a VIP goes on.
type Place struct {
	Interface string
	MAC       net.HardwareAddr
	// Address is the host's own on that interface, in the VIP's subnet if it has one.
	Address netip.Addr

	index int
	up    bool
}

// Open claims the right to manage the addresses on this host, and changes
// nothing. It fails with ErrBusy if another process has that right. A missing
// interface is no error: it shows in Link.
func Open(options Options) (_ *Host, err error) {
	if len(options.Addresses) == 0 {
		return nil, errors.New("no VIP was given")
	}
	if err := CheckPrivileges(); err != nil {
		return nil, err
	}
	h := &Host{options: options, changed: nudge.New()}
	defer func() {
		if err != nil {
			_ = h.Close()
		}
	}()
	for _, address := range options.Addresses {
		unlock, err := lock(address)
		if err != nil {
			return nil, err
		}
		h.closers = append(h.closers, unlock)
	}
	for _, handle := range []**netlink.Handle{&h.routes, &h.surveys} {
		if *handle, err = openRoutes(); err != nil {
			return nil, err
		}
		h.closers = append(h.closers, func() error { (*handle).Close(); return nil })
	}
	if h.watcher, err = openWatcher(); err != nil {
		return nil, err
	}
	h.closers = append(h.closers, h.watcher.close)
	if h.waker, err = openWaker(options.Addresses); err != nil {
		return nil, err
	}
	h.closers = append(h.closers, h.waker.close)
	return h, h.refresh()
}

// Run keeps Link current until ctx ends.
func (h *Host) Run(ctx context.Context) {
	for settled := false; h.watcher.wait(ctx, settled); {
		settled = h.refresh() == nil && h.Link().Problem == nil
	}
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

// Link returns the state of the interfaces.
func (h *Host) Link() Link {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.survey.link()
}

func (h *Host) refresh() error {
	var found survey
	h.mu.Lock()
	// A survey that an edit overtook may list an address that has gone, or miss one.
	for edits := -1; edits != h.edits; h.mu.Lock() {
		edits = h.edits
		places := h.survey.places
		h.mu.Unlock()
		var err error
		if found, err = takeSurvey(h.surveys, h.options, places); err != nil {
			return err
		}
	}
	var stale []*neighbor.Socket
	if found.problem != nil || h.sockets == nil || !slices.EqualFunc(found.places, h.survey.places, sameInterface) {
		stale, h.sockets = h.sockets, nil
		if found.problem == nil {
			found.problem = h.openSockets(found.places)
		}
	}
	h.survey = found
	h.mu.Unlock()
	h.changed.Raise()
	// Closing a packet socket takes tens of milliseconds, so it is done unlocked.
	closeSockets(stale)
	return nil
}

func sameInterface(a, b Place) bool { return a.index == b.index && slices.Equal(a.MAC, b.MAC) }

func openRoutes() (*netlink.Handle, error) {
	routes, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("open a netlink socket: %w", err)
	}
	// The library's own limit is a minute, which is twenty leases.
	if err := routes.SetSocketTimeout(lease.Time); err != nil {
		routes.Close()
		return nil, fmt.Errorf("limit netlink requests: %w", err)
	}
	return routes, nil
}
