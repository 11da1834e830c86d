package failover

import (
	"slices"

	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/status"
)

// Describe adds the VIP and the cluster to a node's status.
func (f *Failover) Describe(s *status.Status) {
	seen, link := f.Cluster.Snapshot(), f.seat.host.Link()
	s.Holder, s.HolderSince, s.HolderReason = seen.Holder.Name, seen.HolderSince, seen.HolderReason
	s.Steering, s.ClientsToWake = string(f.steering), seen.ClientsToWake
	s.HolderSilent = seen.HolderSilent
	if seen.ProbesAnswered {
		s.Probes = "answered"
	} else if seen.ProbesDropped {
		s.Probes = "dropped"
	}
	switch {
	case seen.Holding:
		s.Role = status.RoleHolder
	case seen.Blocked || link.Foreign.IsValid():
		s.Role = status.RoleBlocked
	default:
		s.Role = status.RoleStandby
	}
	for _, address := range f.seat.vips {
		s.VIP = append(s.VIP, address.String())
	}
	s.Interface = f.Interface()
	if f.routed != nil {
		s.Routing = f.routed.describe(f.options.Config, ownMember(seen))
	}
	for _, member := range seen.Members {
		s.Members = append(s.Members, describeMember(member))
	}
	s.Warnings = slices.Concat(f.serviceWarnings(seen, s.Services), f.Warnings(seen), s.Warnings)
	s.Counters.Transitions, s.Counters.ClientsWoken = seen.Transitions, seen.ClientsWoken
	s.Counters.GossipDropped, s.Counters.NeighborDropped = f.dropped(seen.Dropped)
}

func describeMember(member cluster.Member) status.Member {
	described := status.Member{
		Name: member.Name, State: status.MemberMissing, Version: member.Version, Drained: member.Drained,
		ConfigHash: member.ConfigHash, SharedConfigHash: member.SharedConfigHash,
		NoBackend: member.NoBackend, Unreachable: member.Unreachable, Unsteady: member.Unsteady, ExtraVIP: member.ExtraVIPs,
		Route: member.Route,
	}
	for _, vip := range member.LacksVIPs {
		described.LacksVIP = append(described.LacksVIP, vip.String())
	}
	if member.Address.IsValid() {
		described.Address = member.Address.String()
	}
	if member.Alive {
		described.State = status.MemberAlive
	}
	return described
}
