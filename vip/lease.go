package vip

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/lease"
)

// looksLeased tells our address from keepalived's or a person's by its lifetimes.
func looksLeased(preferred, valid uint32) bool {
	return preferred == 0 && time.Duration(valid)*time.Second <= lease.Time
}

// Hold adds the addresses for three seconds, or renews them. Call it every second.
func (h *Host) Hold() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.survey.problem != nil {
		return h.survey.problem
	}
	// A VIP whose subnet has gone to another interface follows it.
	err := h.remove(func(c vipCopy) bool {
		return c.leased && c.place.index != h.survey.places[slices.Index(h.options.Addresses, c.prefix.Addr())].index
	})
	for i, address := range h.options.Addresses {
		if err == nil {
			err = h.holdOne(address, h.survey.places[i])
		}
	}
	return err
}

func (h *Host) holdOne(address netip.Addr, place Place) error {
	prefix := netip.PrefixFrom(address, address.BitLen())
	existing := slices.IndexFunc(h.survey.copies, func(c vipCopy) bool { return c.prefix == prefix && c.place.index == place.index })
	if existing >= 0 && !h.survey.copies[existing].leased {
		return fmt.Errorf("another program has put %s on %s", address, place.Interface)
	}
	// With no preferred lifetime it is deprecated, and never chosen as a source.
	request := &netlink.Addr{IPNet: networkOf(prefix), ValidLft: int(lease.Time.Seconds())}
	if address.Is6() {
		request.Flags = unix.IFA_F_NODAD | unix.IFA_F_NOPREFIXROUTE
	}
	if err := h.routes.AddrReplace(device(place), request); err != nil {
		return fmt.Errorf("add %s to %s: %w", address, place.Interface, err)
	}
	if existing < 0 {
		h.survey.copies = append(h.survey.copies, vipCopy{prefix: prefix, place: place, leased: true})
		h.edits++
		h.awaitLocalRoute(address)
	}
	return nil
}

// awaitLocalRoute waits out the moment in which a new IPv6 address is not yet
// delivered to, so that the first packets after an announcement are not lost.
func (h *Host) awaitLocalRoute(address netip.Addr) {
	for try := 0; address.Is6() && try < 40; try++ {
		if routes, err := h.routes.RouteGet(address.AsSlice()); err == nil && len(routes) > 0 && routes[0].Type == unix.RTN_LOCAL {
			return
		}
		time.Sleep(500 * time.Microsecond)
	}
}

// Release removes the addresses. It never touches a copy that another program added.
func (h *Host) Release() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.remove(func(c vipCopy) bool { return c.leased })
}

// RemoveForeign removes the copies of the addresses that other programs added.
func (h *Host) RemoveForeign() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.remove(func(c vipCopy) bool { return !c.leased })
}

func (h *Host) remove(wanted func(vipCopy) bool) error {
	var errs []error
	h.survey.copies = slices.DeleteFunc(h.survey.copies, func(c vipCopy) bool {
		if !wanted(c) {
			return false
		}
		h.edits++
		err := h.routes.AddrDel(device(c.place), &netlink.Addr{IPNet: networkOf(c.prefix)})
		if err == nil || errors.Is(err, unix.EADDRNOTAVAIL) || errors.Is(err, unix.ENODEV) || errors.Is(err, unix.ENXIO) {
			return true
		}
		errs = append(errs, fmt.Errorf("remove %s from %s: %w", c.prefix.Addr(), c.place.Interface, err))
		return false
	})
	return errors.Join(errs...)
}

func device(place Place) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: place.index, Name: place.Interface}}
}
