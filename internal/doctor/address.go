package doctor

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"syscall"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/neighbor"
	"github.com/cpvip/cpvip/internal/netif"
	"github.com/cpvip/cpvip/internal/status"
)

// findHeld reports whether a node of this cluster holds the VIP.
func (x *exam) findHeld() bool {
	if network, _ := x.network(); x.daemon().status.Holder != "" || network.Leased() > 0 {
		return true
	}
	if len(x.answering()) == 0 {
		return false
	}
	// A holder that is not among the peers still answers on the VIP's gossip port.
	atVIP := make(chan peer, 1)
	go func() { atVIP <- x.inspectPeer(x.Config.VIPs[0]) }()
	return slices.ContainsFunc(x.peers(), func(p peer) bool { return p.Meta.Holding }) || (<-atVIP).Meta.Holding
}

func (x *exam) checkAddress(context.Context) []diag.Finding {
	network, err := x.network()
	if err != nil {
		return unchecked("the interfaces", err)
	}
	foreign, isForeign := network.Foreign()
	switch {
	case errors.Is(network.Problem, netif.ErrAmbiguous):
		return []diag.Finding{diag.AmbiguousInterface.FromError(network.Problem)}
	case errors.Is(network.Problem, netif.ErrLinkDown):
		return []diag.Finding{diag.LinkDown.FromError(network.Problem)}
	case network.Problem != nil:
		return []diag.Finding{diag.NoInterface.FromError(network.Problem)}
	case isForeign:
		return []diag.Finding{diag.AddressInUse.New("another program has put %s on %s of this host", foreign.Prefix.Addr(), foreign.Place.Interface).WithFix("%s", cmp.Or(foreign.Fix,
			"Stop keepalived or kube-vip, or take the address out of the host's network config; if it stays, stop cpvip, run `cpvip cleanup --force`, and start cpvip."))}
	case x.held():
		return network.Findings
	case len(x.answering()) == 0 && x.daemon().status.Role == status.RoleStandby:
		return slices.Concat(network.Findings, []diag.Finding{diag.NoHolder.New("the daemon runs, and no node holds %s", list(x.Config.VIPs))})
	}
	return slices.Concat(network.Findings, x.answering())
}

// isIndirect reports whether this node reaches a VIP another way than the clients on its LAN do.
func (x *exam) isIndirect(vip netip.Addr) bool {
	network, _ := x.network()
	return len(network.Places) > 0 && network.Places[slices.Index(x.Config.VIPs, vip)].Indirect
}

// askForVIPs returns a finding for each VIP that another machine answers for, even if that is the holder.
func (x *exam) askForVIPs(ctx context.Context) []diag.Finding {
	network, _ := x.network()
	if len(network.Places) == 0 {
		return nil
	}
	return slices.Concat(inParallel(x.Config.VIPs, func(address netip.Addr) []diag.Finding {
		return x.askFor(ctx, network.Places[slices.Index(x.Config.VIPs, address)], address)
	})...)
}

// askFor asks the network who has an address, in the way that the daemon would.
func (x *exam) askFor(ctx context.Context, place netif.Place, address netip.Addr) []diag.Finding {
	if x.Config.ConflictCheck != config.ConflictTCP && !x.Config.Routed() {
		mac, err := neighbor.WhoHas(ctx, place.NetInterface(), address)
		if err != nil {
			return unchecked("who has the VIP", err)
		}
		if mac != nil {
			return []diag.Finding{diag.AddressInUse.New("%s answers for %s on %s, and is not known to be a node of this cluster", mac, address, place.Interface).
				WithFix("Remove the address from that machine, or choose another VIP. If it is keepalived or kube-vip on a node, stop that once cpvip runs " +
					"everywhere. If it is a router that answers for every address, set `conflictCheck: tcp`.")}
		}
	}
	// A hidden copy on this host would answer too, and a router on the way may refuse.
	if x.Config.ConflictCheck != config.ConflictNeighbor && !x.isLocal(address) {
		if _, err := connect(ctx, netip.AddrPortFrom(address, x.Config.GossipPort), false); err == nil || errors.Is(err, syscall.ECONNREFUSED) && !place.Indirect && !x.Config.Routed() {
			return []diag.Finding{diag.AddressInUse.New("a machine that is not a node of this cluster answers TCP at %s", address)}
		}
	}
	return nil
}
