package cluster

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/cpvip/cpvip/cluster/internal/election"
	"github.com/cpvip/cpvip/cluster/internal/membership"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/gossip"
)

// Problem is something that an operator should fix. Its code is stable:
// address-in-use, gossip-blocked, holder-fault, member-missing, name-clash,
// probes-dropped, proxy-arp, route-not-preferred, vip-unreachable or wrong-secret.
type Problem struct {
	Code, Message string
	// Fix is what to do, as a sentence. Message ends with the same advice.
	Fix string
}

// diagnosis finds the problems in the state of the election and the membership.
type diagnosis struct {
	node     *Node
	state    election.State
	snapshot Snapshot
	members  []membership.Member
	found    []Problem
}

func (d diagnosis) problems() []Problem {
	d.checkHolder()
	d.checkBlocked()
	d.checkNetwork()
	d.checkMissing()
	d.checkNames()
	return d.found
}

func (d *diagnosis) add(finding diag.Finding) {
	d.found = append(d.found, Problem{Code: finding.Code, Message: finding.Message(), Fix: finding.Fix})
}

func describe(m membership.Member) string {
	if !m.Address.IsValid() || m.Meta.Name == m.Address.String() {
		return m.Meta.Name
	}
	return fmt.Sprintf("%s (%s)", m.Meta.Name, m.Address)
}

func (d *diagnosis) checkHolder() {
	if d.state.Fault != "" {
		d.add(diag.HolderFault.New("this node %s, so it is the last choice as holder while it keeps trying", d.state.Fault))
	}
	if err := d.node.members.Err(); err != nil {
		d.add(diag.HolderFault.FromError(fmt.Errorf("this node cannot %w", err)))
	}
	if holder := d.snapshot.Holder; holder.Address.IsValid() && !d.state.Holder.IsValid() {
		d.add(diag.GossipBlocked.New("%s holds the VIP, but its heartbeats from %s do not arrive on UDP port %d, so a failover will be slow",
			holder.Name, holder.Address, d.node.options.Port))
	}
}

func (d *diagnosis) checkBlocked() {
	if !d.snapshot.Blocked {
		return
	}
	user := "something"
	if d.state.InUseBy != (election.MAC{}) {
		user = d.state.InUseBy.String()
	} else if mac := d.node.options.Seat.NeighborMAC(d.state.InUse); mac != nil {
		user = mac.String()
	}
	if i := slices.IndexFunc(d.members, d.hasAnswered); i >= 0 {
		owner := d.members[i]
		user += ", which is " + describe(owner) + ","
		if !owner.Alive && errors.Is(owner.JoinErr, gossip.ErrNoAnswer) {
			d.add(diag.GossipBlocked.New("%s answers ARP for the VIP, but not gossip on port %d", describe(owner), d.node.options.Port))
		}
	}
	d.add(diag.AddressInUse.New("%s already has %s, so this node waits until it is free", user, d.state.InUse))
}

// hasAnswered reports whether a peer's host is what answers for the VIP.
func (d *diagnosis) hasAnswered(m membership.Member) bool {
	by := d.state.InUseBy
	if by == (election.MAC{}) || !m.Address.IsValid() || m.Address == d.snapshot.Address {
		return false
	}
	return m.Meta.MAC == by || slices.Equal(d.node.options.Seat.NeighborMAC(m.Address), by[:])
}

// checkNetwork reports what the members have found out about the network.
func (d *diagnosis) checkNetwork() {
	if d.node.routed.returned.Load() >= returnedLimit && d.state.Route >= election.Backup {
		d.add(diag.RouteNotPreferred.New("%s holds the VIP, and this node's routers send the VIP's packets here", d.state.HolderName))
	}
	settings := d.node.settings.Load()
	probesOnly := !settings.AskByTCP && !settings.AlsoAskByTCP
	for _, m := range d.members {
		if probesOnly && m.Alive && m.Meta.ProxyARP {
			d.add(diag.ProxyARP.New("%s found that the network answers ARP for the holder, which blocks every failover", m.Meta.Name))
		}
		if probesOnly && m.Alive && m.Meta.ProbesDropped {
			d.add(diag.ProbesDropped.New("%s found that the network drops ARP probes, so a stalled holder would lead to a second one", m.Meta.Name))
		}
		// On a routed network the connect is to the holder's own address.
		if m.Alive && m.Meta.Unreachable && d.node.options.Routing != nil {
			d.add(diag.GossipBlocked.New("%s hears the holder, but cannot connect to its TCP port %d", m.Meta.Name, d.node.options.Port))
		} else if m.Alive && m.Meta.Unreachable {
			d.add(diag.VIPUnreachable.New("%s hears the holder, but cannot connect to %s",
				m.Meta.Name, netip.AddrPortFrom(d.node.options.VIPs[0], d.node.options.Port)))
		}
	}
}

func (d *diagnosis) checkMissing() {
	const wrongSecret = "%s has another secret"
	undecryptable := d.node.members.Drops.Undecryptable()
	for _, m := range d.members {
		switch {
		case m.Alive:
		case slices.Contains(undecryptable, m.Address) || errors.Is(m.JoinErr, gossip.ErrWrongSecret):
			d.add(diag.WrongSecret.New(wrongSecret, describe(m)))
		default:
			d.add(whyMissing(m, d.node.options.Port))
		}
	}
	for _, sender := range undecryptable {
		if !slices.ContainsFunc(d.members, func(m membership.Member) bool { return m.Address == sender }) {
			d.add(diag.WrongSecret.New(wrongSecret, sender))
		}
	}
}

func whyMissing(m membership.Member, port uint16) diag.Finding {
	switch name := describe(m); {
	case !m.Address.IsValid():
		return diag.MemberMissing.New("%s is missing: its name does not resolve", name).WithFix("Correct the name in `peers`, or in DNS.")
	case !m.Peer && !errors.Is(m.JoinErr, gossip.ErrOtherCluster):
		return diag.MemberMissing.New("%s is missing: it stopped answering without leaving", name).
			WithFix("Start it, or allow TCP and UDP port %d between the nodes. If it is gone for good, run `cpvip forget %s`.", port, m.Address)
	case errors.Is(m.JoinErr, gossip.ErrNotListening):
		return diag.MemberMissing.New("%s is missing: nothing listens on its port %d", name, port)
	case errors.Is(m.JoinErr, gossip.ErrOtherCluster):
		return diag.MemberMissing.New("%s is missing: it belongs to a cluster with another first VIP, or is not cpvip", name).WithFix("Correct `peers`.")
	default:
		return diag.MemberMissing.New("%s is missing: it is down, or gossip is blocked", name).
			WithFix("Start it, or allow TCP and UDP port %d between the nodes.", port)
	}
}

func (d *diagnosis) checkNames() {
	addresses := map[string][]string{}
	for _, m := range d.members {
		if m.Alive {
			addresses[m.Meta.Name] = append(addresses[m.Meta.Name], m.Address.String())
		}
	}
	for _, m := range d.members {
		if same := addresses[m.Meta.Name]; len(same) > 1 {
			d.add(diag.NameClash.New("%s share the name %s", strings.Join(same, " and "), m.Meta.Name))
			delete(addresses, m.Meta.Name)
		}
	}
}
