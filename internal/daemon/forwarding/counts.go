package forwarding

import (
	"context"
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/internal/backends"
	"github.com/cpvip/cpvip/internal/direct"
)

// tallies are by service, and then by backend.
type tallies map[string]map[netip.AddrPort]balancer.Tally

func (t tallies) add(service string, backend netip.AddrPort, more balancer.Tally) {
	if t[service] == nil {
		t[service] = map[netip.AddrPort]balancer.Tally{}
	}
	sum := t[service][backend]
	t[service][backend] = balancer.Tally{
		Open: sum.Open + more.Open, Opened: sum.Opened + more.Opened, Drops: sum.Drops + more.Drops,
		Sent: sum.Sent + more.Sent, Received: sum.Received + more.Received, Heard: sum.Heard + more.Heard,
	}
}

// count gives the balancer all that has happened since the last call. Only the holder counts, as
// with the relay, so that a sum over the nodes has each client once. It needs mu.
func (f *Forwarder) count(all tallies) {
	for _, p := range f.everyone() {
		for _, e := range p.report.Endpoints {
			// The last count of a stopped daemon only grows stale, but it makes the balancer evict the clients of a failed backend.
			if b, found := f.backendOf(e); found && f.holding && !p.gone && !p.dying && (p.isAttended() || !b.Report.State.Serving()) {
				all.add(e.Service, b.Address, p.uncounted(e))
			}
		}
		p.counted = p.report
	}
	for _, service := range f.config.Services {
		f.options.Balancer.CountExternal(service.Name, all[service.Name])
	}
}

// backendOf returns another node's backend, as this node uses it.
func (f *Forwarder) backendOf(e Endpoint) (backends.Backend, bool) {
	for _, b := range f.view.backends[e.Service] {
		if slices.Contains(e.Backend, b.Address) {
			return b, true
		}
	}
	return backends.Backend{}, false
}

// uncounted takes a node's first report as the start, since an earlier holder has counted what is in it.
func (p *peer) uncounted(e Endpoint) balancer.Tally {
	before, found := p.counted.endpoint(e.Address)
	now, last := e.Counts, before.Counts
	if !found || p.counted.Run != p.report.Run || now.Opened < last.Opened || now.Sent < last.Sent || now.Received < last.Received {
		last = now
	}
	return balancer.Tally{
		Open: now.Open, Opened: now.Opened - last.Opened, Drops: now.Drops - last.Drops,
		Sent: now.Sent - last.Sent, Received: now.Received - last.Received, Heard: now.Heard - last.Heard,
	}
}

// ClientAnswers reports whether a client of this node's own servers answers a keepalive before ctx ends.
func (f *Forwarder) ClientAnswers(ctx context.Context) (answered bool) {
	if kernel := f.kernel.Load(); kernel != nil {
		answered, _ = kernel.ClientsAnswer(ctx, func(direct.Connection) bool { return true })
	}
	return answered
}

// ClientCounts is for cluster.Seat. The generation is that of LocalClients.
func (f *Forwarder) ClientCounts() (generation, remote uint64) {
	return f.local.generation.Load(), f.served.Load()
}
