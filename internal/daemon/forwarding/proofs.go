package forwarding

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"time"

	"github.com/cpvip/cpvip/internal/direct"
)

const (
	// The way by the holder is tested every holderProofInterval, and that by any other node every proofInterval.
	holderProofInterval = 5 * time.Second
	proofInterval       = 30 * time.Second
	// proofTries failures in a row make a way unusable.
	proofTries = 2
	// maxProofs run at once.
	maxProofs = 8
	// stuckTime is how long open flows get to show that they work, after their way has failed.
	stuckTime = 2 * time.Second
)

// path is the way that a client of this node's server takes while a peer holds the VIP.
type path struct {
	Endpoint netip.AddrPort
	By       netip.Addr
}

type proof struct {
	proven  bool
	failure string
	misses  int
	busy    bool
	// began is when the last test did, with the setting that it had.
	began   time.Time
	setting setting
}

// setting is what a result depends on. A change brings the next test forward.
type setting struct {
	run            uint64
	isHolder       bool
	beside, theirs netip.Addr
	server         netip.AddrPort
	link           int
}

// verdict is for a node's report. This node's own clients pass the same NAT and firewall as
// any peer's, and no second port of the switch, so one good way is enough for them. It needs mu.
func (f *Forwarder) verdict(endpoint netip.AddrPort, by *peer) (proven bool, failure string) {
	if place, _ := f.placeOf(endpoint.Addr()); place.HolderOnly != "" {
		return false, "on its node, " + place.HolderOnly
	}
	for way, p := range f.proofs {
		if way.Endpoint == endpoint && (way.By == by.address || by == f.self) {
			if p.proven {
				return true, ""
			}
			failure = max(failure, p.failure)
		}
	}
	return false, failure
}

// startProofs needs mu.
func (f *Forwarder) startProofs() {
	busy := 0
	maps.DeleteFunc(f.proofs, func(way path, p *proof) bool {
		if p.busy {
			busy++
		}
		return !p.busy && (f.endpoints[way.Endpoint] == nil || f.peers[way.By] == nil)
	})
	for _, own := range f.self.report.Endpoints {
		for _, by := range f.others() {
			theirs, forwards := by.report.endpoint(own.Address)
			if !forwards || !own.Server.IsValid() || !by.isAttended() || by.report.Knows != f.outbox.run || by.applied != by.report.Run {
				continue
			}
			way := path{own.Address, by.address}
			p := cmp.Or(f.proofs[way], &proof{})
			f.proofs[way] = p
			place, _ := f.placeOf(own.Address.Addr())
			now := setting{by.report.Run, by.address == f.view.cluster.Holder.Address, own.Beside, theirs.Beside, own.Server, place.Index}
			if !p.busy && busy < maxProofs && p.isDue(now) {
				p.began, p.setting, busy = time.Now(), now, busy+1
				p.busy = f.start(func(ctx context.Context) { f.prove(ctx, way, by, p, now) })
			}
		}
	}
}

func (p *proof) isDue(now setting) bool {
	interval := proofInterval
	if now.isHolder {
		interval = holderProofInterval
	}
	return now != p.setting || p.misses > 0 && p.misses < proofTries || time.Since(p.began) >= interval
}

func (f *Forwarder) prove(ctx context.Context, way path, by *peer, p *proof, s setting) {
	defer f.stale.Notify()
	defer f.locked(func() { p.busy = false })
	err := errors.New("both nodes need an address of their own in the VIP's family")
	if bits := way.Endpoint.Addr().BitLen(); s.beside.BitLen() == bits && s.theirs.BitLen() == bits {
		err = f.kernel.Load().Prove(ctx, way.Endpoint, s.beside, s.theirs)
	}
	// A node that has died or restarted meanwhile says nothing about the way.
	if err != nil && !f.exchange(ctx, by, nil) {
		f.locked(func() { p.setting = setting{} })
		return
	}
	var mayBeStuck bool
	f.locked(func() {
		_, forwards := by.report.endpoint(way.Endpoint)
		if err == nil {
			p.proven, p.failure, p.misses = true, "", 0
		} else if forwards && !by.report.Stopping && by.report.Run == s.run {
			if p.misses++; p.misses >= proofTries {
				p.proven, p.failure, mayBeStuck = false, fmt.Sprintf("on the way from %s to it, %v", way.Endpoint.Addr(), err), s.isHolder
			}
		}
	})
	if mayBeStuck {
		f.stale.Notify()
		f.resetIfStuck(ctx, way, by)
	}
}

// resetIfStuck lets clients reconnect through the relay. A firewall may well refuse only new connections, so the open ones are asked first.
func (f *Forwarder) resetIfStuck(ctx context.Context, way path, holder *peer) {
	limited, cancel := context.WithTimeout(ctx, stuckTime)
	defer cancel()
	onPath := func(c direct.Connection) bool { return c.Destination == way.Endpoint }
	answered, asked := f.kernel.Load().ClientsAnswer(limited, onPath)
	if answered || !asked || !f.exchange(ctx, holder, nil) || f.cluster.Snapshot().Holder.Address != way.By {
		return
	}
	stuck := connectionsOf(f.ownFlowsWhere(func(flow direct.Flow) bool { return onPath(flow.Connection) }))
	count := f.reset("path-failed", stuck)
	// The resets from here may be what the network drops.
	f.locked(func() { f.lose(stuck) })
	f.options.Events.Info(fmt.Sprintf("reset %d clients of %s, whose packets no longer pass between the holder and this node", count, way.Endpoint))
}
