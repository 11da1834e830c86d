package forwarding

import (
	"net/netip"
	"slices"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/direct"
)

// Saved is what a Forwarder passes to the next program. It is a format between releases.
type Saved struct {
	Flows []direct.Flow
	// Own is this node's report, and Peers are the others', with their lists.
	Own    Report
	Peers  []Report
	Proven []path
}

// Suspend is Close, but leaves the kernel forwarding for the next program.
func (f *Forwarder) Suspend() (saved Saved) {
	f.logClosed()
	saved.Flows = f.ownFlows()
	f.locked(func() {
		saved.Own = f.self.report
		for _, p := range f.others() {
			if r := p.report; !p.gone && r.Run != 0 {
				r.From, r.List = p.address, &p.list
				saved.Peers = append(saved.Peers, r)
			}
		}
		for way, p := range f.proofs {
			if p.proven {
				saved.Proven = append(saved.Proven, way)
			}
		}
	})
	f.release((*direct.Kernel).Suspend)
	return saved
}

func (f *Forwarder) restore(saved Saved) {
	f.inherited = saved.Flows
	for _, e := range saved.Own.Endpoints {
		if slices.Contains(f.config.VIPs, e.Address.Addr()) {
			f.endpoints[e.Address] = &endpoint{service: e.Service, backend: e.Backend, server: e.Server, counts: Counts{Open: e.Counts.Open}}
		}
	}
	for _, r := range saved.Peers {
		f.peerAt(r.From).take(r)
	}
	for _, way := range saved.Proven {
		f.proofs[way] = &proof{proven: true}
	}
	f.outbox.listIsStale = true
}

// Close leaves nothing in the kernel.
func (f *Forwarder) Close() {
	f.resetDoomed()
	f.logClosed()
	f.release((*direct.Kernel).Close)
}

// resetDoomed ends the flows that would hang once this daemon's NAT rules are gone.
func (f *Forwarder) resetDoomed() {
	var cfg *config.Config
	f.locked(func() { cfg = f.config })
	if flows := f.ownFlows(); len(flows) > 0 {
		doomed := slices.DeleteFunc(slices.Clone(cfg.VIPs), func(vip netip.Addr) bool { return direct.OutlivesClose(cfg.NFTablesPort(), vip) })
		f.reset("stopping", slices.DeleteFunc(connectionsOf(flows), func(c direct.Connection) bool { return !slices.Contains(doomed, c.Destination.Addr()) }))
	}
}

func (f *Forwarder) release(how func(*direct.Kernel) error) {
	f.options.Balancer.SetExternal(balancer.External{})
	if kernel := f.kernel.Swap(nil); kernel != nil {
		if err := how(kernel); err != nil {
			f.options.Events.Warn("cannot end direct forwarding", zap.Error(err))
		}
	}
}
