package failover

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/vip"
)

// Warnings returns the problems with the link and the cluster.
func (f *Failover) Warnings(seen cluster.Snapshot) []status.Warning {
	warnings := linkWarnings(f.seat.host.Link(), f.routed != nil)
	if err := f.seat.host.WakeProblem(); err != nil {
		warnings = append(warnings, status.WarningOf(diag.WakeFailed.FromError(err)))
	}
	if f.routed != nil {
		for _, finding := range f.routed.findings() {
			warnings = append(warnings, status.WarningOf(finding))
		}
	}
	for _, problem := range seen.Problems {
		warnings = append(warnings, status.Warning{Code: problem.Code, Message: problem.Message, Fix: problem.Fix})
	}
	own := ownMember(seen)
	for _, member := range seen.Members {
		if member.Alive && configHashes(member).Differ(configHashes(own)) {
			warnings = append(warnings, status.WarningOf(diag.ConfigDiffers.New("%s uses a different config from this node", member.Name)))
		}
	}
	return warnings
}

func configHashes(member cluster.Member) config.Hashes {
	return config.Hashes{Full: member.ConfigHash, Shared: member.SharedConfigHash}
}

func linkWarnings(link vip.Link, routed bool) (warnings []status.Warning) {
	if link.Problem != nil {
		kind := diag.NoInterface
		if errors.Is(link.Problem, vip.ErrAmbiguous) {
			kind = diag.AmbiguousInterface
		} else if errors.Is(link.Problem, vip.ErrLinkDown) {
			kind = diag.LinkDown
		}
		warnings = append(warnings, status.WarningOf(kind.FromError(fmt.Errorf("waiting: %w", link.Problem))))
	}
	if link.Foreign.IsValid() {
		finding := diag.ForeignAddress(link.Foreign, link.ForeignPlace.Interface, link.ForeignPlace.MAC)
		warnings = append(warnings, status.WarningOf(finding.WithFix("%s", cmp.Or(link.ForeignFix, finding.Fix))))
	}
	kind := diag.ReplyRoute
	if routed {
		kind = diag.VIPInSubnet
	}
	for _, err := range link.Warnings {
		warnings = append(warnings, status.WarningOf(kind.FromError(err)))
	}
	return warnings
}

// serviceWarnings returns the nodes on which clients would not be served.
func (f *Failover) serviceWarnings(seen cluster.Snapshot, services []status.Service) (warnings []status.Warning) {
	for _, service := range services {
		ports := "TCP port " + service.Port
		isLocal := service.Forwarding == config.ForwardLocal
		if isLocal {
			ports += ", which its server must listen on at the VIP too,"
		} else if f.steering == config.SteeringNFTables {
			ports += fmt.Sprintf(" and, since steering is by nftables, port %d", f.options.Config.NFTablesPort())
		}
		if f.routed != nil {
			ports = "its route on the routers, and " + ports
		}
		if seen.Services[service.Name].Unreachable {
			warnings = append(warnings, status.WarningOf(diag.HolderUnreachable(seen.Holder.Name, service.Name, ports)))
		}
		for _, member := range seen.Members {
			switch {
			case member.Address == seen.Holder.Address:
			case slices.Contains(member.Unreachable, service.Name):
				warnings = append(warnings, status.WarningOf(diag.StandbyUnreachable(member.Name, service.Name, ports)))
			case isLocal: // the state of its own backend says it
			case slices.Contains(member.NoBackend, service.Name) && seen.Holder.Alive && !slices.Contains(seen.Holder.NoBackend, service.Name):
				warnings = append(warnings, status.WarningOf(diag.CannotServe.New(
					"%s reaches no serving backend of %s, although the holder does, so it is skipped in a failover", member.Name, service.Name)))
			}
		}
	}
	return warnings
}
