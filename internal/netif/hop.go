package netif

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/cpvip/cpvip/internal/async"
)

const answerPoll = 10 * time.Millisecond

// Hop is a neighbor on one of this host's links.
type Hop struct {
	Address netip.Addr
	index   int
}

// NextHop returns the neighbor that gets this host's packets for another: that host itself, or a router.
func NextHop(host netip.Addr) (Hop, error) {
	routes, err := netlink.RouteGet(host.AsSlice())
	if err != nil || len(routes) == 0 {
		return Hop{}, errors.Join(errors.New("no route"), err)
	}
	if router, ok := netip.AddrFromSlice(routes[0].Gw); ok {
		host = router.Unmap()
	}
	return Hop{host, routes[0].LinkIndex}, nil
}

// Interface returns the index of the link.
func (h Hop) Interface() int { return h.index }

// Answers makes the kernel ask the neighbor by ARP or NDP, and reports whether it answers in time.
// Traffic to it goes on meanwhile. An entry that someone has set by hand is left alone.
func (h Hop) Answers(ctx context.Context, wait time.Duration) bool {
	entry := h.entry()
	if len(entry.HardwareAddr) == 0 || isFixed(entry) {
		return false
	}
	// The kernel asks at once only when the state changes.
	for _, entry.State = range []int{netlink.NUD_STALE, netlink.NUD_PROBE} {
		if netlink.NeighSet(&entry) != nil {
			return false
		}
	}
	return async.Poll(ctx, answerPoll, time.Now().Add(wait), func() bool { return h.entry().State == netlink.NUD_REACHABLE })
}

// IsFixed reports whether the kernel never asks for the neighbor, so that Answers is always false.
func (h Hop) IsFixed() bool { return isFixed(h.entry()) }

func isFixed(entry netlink.Neigh) bool {
	return entry.State&(netlink.NUD_PERMANENT|netlink.NUD_NOARP) != 0 || entry.Flags&netlink.NTF_EXT_LEARNED != 0
}

func (h Hop) entry() netlink.Neigh {
	entries, _ := netlink.NeighList(h.index, Family(h.Address))
	for _, entry := range entries {
		if entry.IP.Equal(h.Address.AsSlice()) {
			return entry
		}
	}
	return netlink.Neigh{}
}
