package failover

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/cpvip/cpvip/cluster"
)

// FindMember returns the address of the member with a name or an address, or else of the latest
// former member with it. It is unset if there is none.
func (f *Failover) FindMember(host string) (netip.Addr, error) {
	address, _ := netip.ParseAddr(host)
	isOther := func(m cluster.Member) bool {
		return !m.Address.IsValid() || m.Address != address && !strings.EqualFold(m.Name, host)
	}
	seen := f.Cluster.Snapshot()
	found := slices.DeleteFunc(seen.Members, isOther)
	if former := slices.DeleteFunc(seen.Former, isOther); len(found) == 0 && len(former) > 0 {
		return former[len(former)-1].Address, nil
	}
	// A missing member's name may have passed to its replacement.
	if slices.ContainsFunc(found, func(m cluster.Member) bool { return m.Alive }) {
		found = slices.DeleteFunc(found, func(m cluster.Member) bool { return !m.Alive })
	}
	switch len(found) {
	case 0:
		return netip.Addr{}, nil
	case 1:
		return found[0].Address, nil
	default:
		return netip.Addr{}, fmt.Errorf("both %s and %s are named %s: give the address", found[0].Address, found[1].Address, host)
	}
}

// Handover moves the VIP to a member, or to the next in line, and says what happened.
func (f *Failover) Handover(ctx context.Context, node string) (string, error) {
	to, err := f.FindMember(node)
	switch holder := f.Cluster.Snapshot().Holder; {
	case err != nil:
		return "", err
	case node != "" && !to.IsValid():
		return "", fmt.Errorf("%q is not a member: `cpvip status` lists them", node)
	case to.IsValid() && to == holder.Address:
		return holder.Name + " holds the VIP already", nil
	}
	name, err := f.Cluster.Handover(ctx, to)
	if err != nil {
		return "", err
	}
	return name + " holds the VIP now", nil
}

// ownMember returns this node's entry, which is empty until gossip has started.
func ownMember(seen cluster.Snapshot) cluster.Member {
	for _, member := range seen.Members {
		if member.Address == seen.Address && member.Alive {
			return member
		}
	}
	return cluster.Member{}
}
