package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/backends"
	"github.com/cpvip/cpvip/internal/drains"
)

// updateMembers tells the services which nodes may have a backend, and returns the cluster that it saw.
func (d *daemon) updateMembers() cluster.Snapshot {
	d.membersMu.Lock()
	defer d.membersMu.Unlock()
	seen := d.snapshot()
	var members []backends.Member
	for i, member := range slices.Concat(seen.Members, seen.Former) {
		// A peer that has never been in contact is already a backend through the config.
		if member.Address.IsValid() && member.Version != "" && !member.Lapsed {
			members = append(members, backends.Member{Name: member.Name, Address: member.Address, Alive: member.Alive, Former: i >= len(seen.Members)})
		}
	}
	if d.services.SetMembers(members) {
		d.state.members.Changed()
		d.recorded.Notify() // a member that has returned needs the events
	}
	if slices.ContainsFunc(members, func(m backends.Member) bool { return !m.Alive }) {
		d.failover.Cluster.NoteServing(d.services.ServingHosts())
	}
	return seen
}

// Forget says that a member is gone for good.
func (d *daemon) Forget(ctx context.Context, node string) (string, error) {
	if d.failover == nil {
		return "", errors.New("the config has no vip, so there are no members")
	}
	address, err := d.failover.FindMember(node)
	if err != nil {
		return "", err
	}
	seen := d.snapshot()
	all := slices.Concat(seen.Members, seen.Former)
	i := slices.IndexFunc(all, func(m cluster.Member) bool {
		return m.Address == address && (address.IsValid() || strings.EqualFold(m.Name, node))
	})
	if literal, _ := netip.ParseAddr(node); i < 0 && slices.ContainsFunc(d.drains.Records(), func(r drains.Record) bool { return r.Host == literal }) {
		// Only its drain is left of it.
		address, i, all = literal, len(all), append(all, cluster.Member{Name: node, Drained: slices.Contains(d.drains.Drained(), literal)})
	}
	hosts := []netip.Addr{address}
	switch {
	case i < 0:
		return "", fmt.Errorf("%q is not a member, and has not been one lately: `cpvip status` lists them", node)
	case all[i].Alive:
		return "", fmt.Errorf("%s is alive: stop cpvip there, and it leaves by itself", all[i].Name)
	case all[i].Peer:
		return "", fmt.Errorf("%s is listed in `peers`: remove it there and run `cpvip reload` on every node, which also forgets it", all[i].Name)
	case len(d.services.Stranded(hosts)) > 0:
		return "", lastBackendError(all[i].Name, d.services.Stranded(hosts))
	}
	d.failover.Cluster.Forget(ctx, address)
	d.updateMembers()
	message := fmt.Sprintf("%s (%s) is forgotten", all[i].Name, address)
	switch {
	case len(d.services.AddressesOf(address.String())) > 0:
		message += ", but stays a backend, since the config lists it"
	case all[i].Drained:
		// Otherwise a later node at that address would start drained.
		if err := d.setDrained(ctx, hosts, false); err != nil {
			return "", err
		}
	}
	return message + d.saved(d.state.members, d.state.drains), nil
}
