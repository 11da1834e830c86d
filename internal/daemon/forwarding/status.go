package forwarding

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/cpvip/cpvip/internal/backends"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/direct"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/internal/text"
)

// Describe says how the clients of each backend are forwarded while this node holds the VIP, and returns the warnings about that.
func (f *Forwarder) Describe(services []status.Service) (warnings []status.Warning) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.problem != nil && f.config.Forwards(config.ForwardDirect) {
		warnings = append(warnings, status.WarningOf(diag.CannotForwardDirectly(f.problem.Error())))
	}
	for _, view := range services {
		i := slices.IndexFunc(f.config.Services, func(s config.Service) bool { return s.Name == view.Name })
		if i < 0 || view.Forwarding != config.ForwardDirect {
			continue
		}
		for j := range view.Backends {
			b := &view.Backends[j]
			address, _ := netip.ParseAddrPort(b.Address)
			reason, isFault := f.whyRelayed(f.config.Services[i], address)
			if b.Forwarding, b.ForwardingReason = config.ForwardDirect, reason; reason != "" {
				b.Forwarding = config.ForwardRelay
			}
			if isFault {
				warnings = append(warnings, status.WarningOf(diag.DirectFallback.New(
					"while this node holds the VIP, the clients of backend %s of %s are relayed: %s", b.Address, view.Name, reason)))
			} else if count := f.countRelayed(view.Name, address); count > 0 && reason == "" {
				// Anyone may read the status, so only the log names clients.
				warnings = append(warnings, status.WarningOf(diag.DirectFallback.New(
					"backend %s of %s could not answer %s directly, so those are relayed: this node's log names them", b.Address, view.Name, text.Count(count, "client host"))))
			}
		}
	}
	return warnings
}

func (f *Forwarder) countRelayed(service string, backend netip.AddrPort) int {
	return len(slices.DeleteFunc(slices.Clone(f.relayed), func(r direct.RelayedClient) bool { return !f.holding || r.Service != service || r.Backend != backend }))
}

// whyRelayed returns "" for a backend that is reached directly. isFault is false if the config explains it, if it will pass, or if another warning says it.
func (f *Forwarder) whyRelayed(service config.Service, backend netip.AddrPort) (reason string, isFault bool) {
	if f.problem != nil {
		return "this node cannot forward directly", false
	}
	owner := f.owner(service.Name, backend)
	if owner == nil {
		return f.whyUnowned(service.Name, backend)
	}
	if !f.answers(owner) {
		return "cpvip on its node does not answer", false
	}
	var servers []string
	for _, vip := range service.Addresses {
		e, found := owner.report.endpoint(netip.AddrPortFrom(vip, service.Port.First))
		switch servers = append(servers, e.Server.String()); {
		case !found:
			return fmt.Sprintf("its node does not forward %s directly", vip), false
		case !e.Server.IsValid():
			return fmt.Sprintf("its node has no address in the family of %s", vip), true
		case e.Failure != "":
			return e.Failure, true
		case !e.Proven && !slices.ContainsFunc(f.others(), (*peer).isFresh):
			return "there is no other node to test the way with", false
		case !e.Proven:
			return "the way to it has not been tested yet", false
		}
	}
	choices := f.state.Services[service.Name].Choices
	switch c := f.choices[choiceKey{service.Name, backend}]; {
	case len(choices) == 0:
		return "no backend serves, or one drops its clients", false
	case len(choices) > direct.MaxChoices:
		return fmt.Sprintf("more than %d backends serve", direct.MaxChoices), true
	case c != nil && c.misses >= missLimit && f.holding:
		return "its last clients did not reach a server at " + strings.Join(slices.Compact(servers), " or "), true
	}
	return "", false
}

func (f *Forwarder) whyUnowned(service string, backend netip.AddrPort) (reason string, isFault bool) {
	i := slices.IndexFunc(f.everyone(), func(p *peer) bool {
		return slices.ContainsFunc(f.view.backends[service], func(b backends.Backend) bool {
			return b.Address == backend && (b.IsOn([]netip.Addr{p.address}) || b.Own && p == f.self)
		})
	})
	if i < 0 {
		return "it is not known to run on a member", false
	}
	switch p := f.everyone()[i]; {
	case !p.isFresh():
		return "cpvip on its node does not answer", false
	case p.report.Problem != "":
		return "direct forwarding does not work on its node: " + p.report.Problem, true
	case !slices.ContainsFunc(p.report.Endpoints, func(e Endpoint) bool { return e.Service == service }):
		return "its node has an older release, or another config", false
	default:
		return "only a node's first backend is reached directly, and none on loopback", false
	}
}
