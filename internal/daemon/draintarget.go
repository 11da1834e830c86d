package daemon

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/drains"
	"github.com/cpvip/cpvip/internal/netif"
)

// drainTarget is the machine that a drain or an undrain is about.
type drainTarget struct {
	name string
	// addresses are those of its backends, and the one that it gossips on.
	addresses []netip.Addr
	// note is added to the command's answer if some addresses may be missing.
	note string
}

// lookUpHost finds a machine by its name or one of its addresses. The default is this node.
func (d *daemon) lookUpHost(ctx context.Context, host string) (drainTarget, error) {
	target := drainTarget{name: cmp.Or(host, d.NodeName)}
	target.addresses = d.services.AddressesOf(target.name)
	literal, _ := netip.ParseAddr(target.name)
	var member netip.Addr
	if d.failover != nil {
		var err error
		if member, err = d.failover.FindMember(target.name); err != nil {
			return target, err
		}
		known := d.services.Expand(append([]netip.Addr{member, literal}, target.addresses...))
		for _, node := range d.listNodes(ctx) {
			if len(without(node.addresses, known)) == len(node.addresses) {
				continue
			}
			target.addresses = append(without(target.addresses, node.addresses), node.addresses...)
			if node.silent {
				target.note = fmt.Sprintf("; cpvip on %s does not answer, so any backend at another of its addresses is unchanged", node.name)
			}
		}
	}
	// A host that has left since it was drained can still be undrained, and more than once.
	gone := cmp.Or(member, literal)
	if len(target.addresses) == 0 && slices.ContainsFunc(d.drains.Records(), func(r drains.Record) bool { return r.Host == gone }) {
		target.addresses = []netip.Addr{gone}
	}
	if len(target.addresses) == 0 {
		return target, fmt.Errorf("%q is neither a member nor a backend: `cpvip status` lists them", target.name)
	}
	return target, nil
}

// node is a member, with its gossip address and any other at which it is a backend.
type node struct {
	name      string
	addresses []netip.Addr
	// silent is set if it could not be asked for its other addresses.
	silent bool
}

// listNodes asks the members which backends they are. Only they can tell, when
// the backends are on a second network or in the other address family.
func (d *daemon) listNodes(ctx context.Context) []*node {
	seen := d.snapshot()
	// A peer that has never joined is not a member to the services, but its address is known.
	unknown := slices.DeleteFunc(d.services.NonMemberAddresses(), func(a netip.Addr) bool {
		return slices.ContainsFunc(seen.Members, func(m cluster.Member) bool { return m.Address == a })
	})
	var nodes []*node
	var asking sync.WaitGroup
	for _, member := range seen.Members {
		if !member.Address.IsValid() {
			continue
		}
		n := &node{name: member.Name, addresses: []netip.Addr{member.Address}, silent: len(unknown) > 0}
		nodes = append(nodes, n)
		if member.Address == seen.Address {
			n.addresses, n.silent = append(n.addresses, ownAddressesAmong(unknown)...), false
		} else if member.Alive && len(unknown) > 0 {
			asking.Go(func() {
				reply, err := d.ask(ctx, member.Address, peerRequest{Local: unknown})
				n.addresses, n.silent = append(n.addresses, reply.Local...), err != nil
			})
		}
	}
	asking.Wait()

	// An address that several nodes have, such as a Service IP on kube-ipvs0, identifies none of them.
	owners := map[netip.Addr]int{}
	for _, n := range nodes {
		for _, address := range n.addresses {
			owners[address]++
		}
	}
	for _, n := range nodes {
		n.addresses = slices.DeleteFunc(n.addresses, func(a netip.Addr) bool { return owners[a] > 1 })
	}
	return nodes
}

// ownAddressesAmong leaves out loopback addresses, since a drain of one would apply on every node.
func ownAddressesAmong(addresses []netip.Addr) []netip.Addr {
	local, _ := netif.LocalAddresses()
	return slices.DeleteFunc(slices.Clone(addresses), func(a netip.Addr) bool { return a.IsLoopback() || !slices.Contains(local, a) })
}
