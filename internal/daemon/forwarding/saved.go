package forwarding

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/direct"
)

// Saved is what a Forwarder passes to the next program. It is a format between releases.
type Saved struct {
	// PrivatePort names what was left in the kernel.
	PrivatePort uint16
	Flows       []direct.Flow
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
		saved.PrivatePort, saved.Own = f.config.NFTablesPort(), f.self.report
		for _, p := range f.others() {
			if !p.gone && p.report.Run != 0 {
				saved.Peers = append(saved.Peers, p.lastReport())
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
			f.endpoints[e.Address] = &endpoint{service: e.Service, backend: e.Backend, server: e.Server, wanted: time.Now(), counts: Counts{Open: e.Counts.Open}}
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

// Close leaves nothing in the kernel, also of a killed daemon that had another config.
func (f *Forwarder) Close() {
	f.resetDoomed()
	f.logClosed()
	f.release((*direct.Kernel).Close)
	f.removeLeftovers(f.currentConfig().NFTablesPort())
}

func (f *Forwarder) removeLeftovers(privatePort uint16) {
	if _, err := direct.Remove(privatePort, f.currentConfig().VIPs); err != nil {
		f.options.Events.Warn("cannot remove what direct forwarding has left", zap.Error(err))
	}
}

func (f *Forwarder) currentConfig() *config.Config {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.config
}

// resetDoomed ends the flows that would hang once this daemon's NAT rules are gone.
func (f *Forwarder) resetDoomed() {
	cfg := f.currentConfig()
	if flows := f.ownFlows(); len(flows) > 0 {
		doomed := direct.Doomed(cfg.NFTablesPort(), cfg.VIPs)
		f.reset("stopping", slices.DeleteFunc(connectionsOf(flows), func(c direct.Connection) bool { return !slices.Contains(doomed, c.Destination.Addr()) }))
	}
}

func (f *Forwarder) release(how func(*direct.Kernel) error) {
	f.stepping.Lock()
	defer f.stepping.Unlock()
	f.released = true
	f.options.Balancer.SetExternal(balancer.External{})
	if kernel := f.kernel.Swap(nil); kernel != nil {
		if err := how(kernel); err != nil {
			f.options.Events.Warn("cannot end direct forwarding", zap.Error(err))
		}
	}
}
