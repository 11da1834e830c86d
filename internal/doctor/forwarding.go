package doctor

import (
	"context"
	"slices"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/direct"
	"github.com/cpvip/cpvip/internal/netif"
)

// checkForwarding leaves the paths between the nodes to the daemon, which tests them all the time.
func (x *exam) checkForwarding(context.Context) (findings []diag.Finding) {
	if x.Config.Forwards(config.ForwardDirect) && !x.daemon().running() && netif.CheckCapabilities() == nil {
		if err := direct.Check(); err != nil {
			findings = append(findings, diag.CannotForwardDirectly(err.Error()))
		}
	}
	all, _ := x.listeners() // checkPorts reports a failure
	for _, s := range x.Config.Services {
		servers := slices.DeleteFunc(slices.Clone(all), func(l listener) bool { return l.Protocol != "TCP" || !s.Port.Contains(l.Address.Port()) })
		if s.Forwarding != config.ForwardLocal || s.Port.IsRange() || len(servers) == 0 {
			continue
		}
		for _, vip := range s.Addresses {
			if !slices.ContainsFunc(servers, func(l listener) bool { return l.Overlaps(vip) }) {
				findings = append(findings, diag.ServerNotOnVIP.New("%s listens on %s, so it would not get the clients of %s at %s", servers[0].Owner, servers[0].Address, s.Name, vip))
			}
		}
	}
	return findings
}
