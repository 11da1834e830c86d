package vip

import (
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/neighbor"
	"github.com/cpvip/cpvip/internal/netif"
)

// Link.Problem wraps these.
var (
	ErrNoInterface = netif.ErrNoInterface
	ErrAmbiguous   = netif.ErrAmbiguous
	ErrLinkDown    = netif.ErrLinkDown
)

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
	// ForeignFix is a sentence that says how to keep the LAN from seeing that copy, if a
	// sysctl can. A copy that the LAN cannot see, as on kube-ipvs0, is not Foreign.
	ForeignFix string
	// Warnings are the host's settings that keep some clients from being served.
	// Each one's text ends with its fix.
	Warnings []error
}

// Place is an interface that a VIP goes on.
type Place struct {
	Interface string
	Index     int
	MAC       net.HardwareAddr
	// Address is the host's own on that interface, in the VIP's subnet if it has one.
	// If the interface has none, it is the address from which the host reaches its peers.
	Address netip.Addr
	// Inbound has the index of each interface by which clients on the LAN may arrive.
	Inbound []int
	// Indirect means that this host does not reach the VIP the way a client on the
	// LAN does, so a failed connection from here says nothing about the holder.
	Indirect bool
	// PeersElsewhere means that the nodes gossip on another network, so their silence says nothing about this one.
	PeersElsewhere bool
	// SourceRouted means that a rule routes this host's packets by their source address.
	SourceRouted bool
	// HolderOnly, if not empty, says why only a holder can answer from the VIP here, and how to change that.
	HolderOnly string
}

// Link returns the state of the interfaces.
func (h *Host) Link() Link {
	h.mu.Lock()
	defer h.mu.Unlock()
	link := Link{Problem: h.state.Problem, Leased: h.state.Leased()}
	for _, place := range h.state.Places {
		link.Places = append(link.Places, describePlace(place))
	}
	if foreign, exists := h.state.Foreign(); exists {
		link.Foreign, link.ForeignPlace, link.ForeignFix = foreign.Prefix.Addr(), describePlace(foreign.Place), foreign.Fix
	}
	for _, finding := range h.state.Findings {
		if finding.Severity != diag.Note {
			link.Warnings = append(link.Warnings, diag.ErrorWithFix(errors.New(finding.Seen), "%s", finding.Fix))
		}
	}
	return link
}

func describePlace(place netif.Place) Place {
	return Place{
		Interface: place.Interface, Index: place.Index, MAC: place.MAC, Address: place.Address,
		Inbound: slices.Clone(place.Inbound), Indirect: place.Indirect, PeersElsewhere: place.PeersElsewhere,
		SourceRouted: place.SourceRouted, HolderOnly: place.HolderOnly,
	}
}

// refresh reads the state again, and moves the sockets to where the VIPs now go.
func (h *Host) refresh() error {
	h.refreshing.Lock()
	defer h.refreshing.Unlock()
	var found netif.State
	h.mu.Lock()
	// If Hold or Release ran meanwhile, the state may list an address that has gone, or miss one.
	for edits := -1; edits != h.edits; h.mu.Lock() {
		edits = h.edits
		places, options := h.state.Places, netif.Options(h.options)
		options.Peers = h.peers
		h.mu.Unlock()
		var err error
		if found, err = h.reader.ReadState(options, places); err != nil {
			return err
		}
	}
	var stale []*neighbor.Socket
	if found.Problem != nil || h.sockets == nil || !slices.EqualFunc(found.Places, h.state.Places, sameInterface) {
		stale, h.sockets = h.sockets, nil
		if found.Problem == nil && !h.options.Routed {
			found.Problem = h.openSockets(found.Places)
		}
	}
	h.state = found
	h.mu.Unlock()
	h.changed.Notify()
	// Closing a packet socket takes tens of milliseconds, so it is done unlocked.
	closeSockets(stale)
	return nil
}

func sameInterface(a, b netif.Place) bool { return a.Index == b.Index && slices.Equal(a.MAC, b.MAC) }
