package failover

import (
	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/status"
)

// Describe adds the VIP and the cluster to a node's status.
func (f *Failover) Describe(s *status.Status) {
	seen, link := f.Cluster.Snapshot(), f.seat.host.Link()
	s.Holder, s.HolderSince, s.HolderReason = seen.Holder.Name, seen.HolderSince, seen.HolderReason
	s.Steering, s.ClientsToWake = string(f.steering), seen.ClientsToWake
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
	if len(link.Places) > 0 {
		s.Interface = link.Places[0].Interface
	}
	for _, member := range seen.Members {
		s.Members = append(s.Members, describeMember(member))
	}
	s.Warnings = append(f.Warnings(seen), s.Warnings...)
	s.Counters.Transitions, s.Counters.ClientsWoken = seen.Transitions, seen.ClientsWoken
	s.Counters.GossipDropped, s.Counters.NeighborDropped = seen.Dropped, f.seat.host.Dropped()
}

func describeMember(member cluster.Member) status.Member {
	described := status.Member{
		Name: member.Name, State: status.MemberMissing, Version: member.Version, ConfigHash: member.ConfigHash, Drained: member.Drained,
	}
	if member.Address.IsValid() {
		described.Address = member.Address.String()
	}
	if member.Alive {
		described.State = status.MemberAlive
	}
	return described
}

// Ready returns nil if this node's link could take the VIP.
func (f *Failover) Ready() error { return f.seat.host.Link().Problem }
