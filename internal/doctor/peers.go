package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/internal/backends"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/gossip"
	"github.com/cpvip/cpvip/internal/status"
)

// members returns the nodes that the daemon has heard from, and this node.
func (x *exam) members() (members []backends.Member) {
	for _, m := range x.daemon().status.Members {
		if address, err := netip.ParseAddr(m.Address); err == nil && m.Version != "" {
			members = append(members, backends.Member{Name: m.Name, Address: address, Alive: m.State == status.MemberAlive})
		}
	}
	if network, _ := x.network(); len(members) == 0 && len(network.Places) > 0 {
		members = append(members, backends.Member{Name: x.NodeName, Address: network.Places[0].Address, Alive: true})
	}
	return members
}

// peer is what another node's gossip port answered.
type peer struct {
	gossip.Inspection
	address netip.Addr
	// skipped says why it could not be contacted, if so.
	skipped []diag.Finding
}

func (p peer) answered() bool { return p.skipped == nil && p.JoinErr == nil }

// inspectPeers contacts the configured peers, and the members that joined without being listed.
func (x *exam) inspectPeers(ctx context.Context) []peer {
	nodes := slices.Clone(x.Config.Peers)
	for _, member := range x.members() {
		if address := member.Address.String(); !slices.Contains(nodes, address) {
			nodes = append(nodes, address)
		}
	}
	return slices.Concat(inParallel(nodes, func(node string) []peer {
		answer := lookup(ctx, node)
		if answer.Err != nil {
			return []peer{{skipped: []diag.Finding{diag.MemberMissing.New("peer %s has no address: %v", node, answer.Err).
				WithFix("Add the name to DNS or /etc/hosts, or list its address in `peers`.")}}}
		}
		if slices.ContainsFunc(answer.Addresses, x.isLocal) {
			return nil
		}
		// A node gossips on only one of its addresses, in the first VIP's family if it has one.
		tries := inParallel(answer.Addresses, x.inspectPeer)
		i := slices.IndexFunc(tries, peer.answered)
		if i < 0 {
			i = max(0, slices.IndexFunc(answer.Addresses, func(a netip.Addr) bool { return a.Is4() == x.Config.VIPs[0].Is4() }))
		}
		return tries[i : i+1]
	})...)
}

func (x *exam) inspectPeer(address netip.Addr) peer {
	seen, err := gossip.Inspect(netip.AddrPortFrom(address, x.Config.GossipPort), x.Config.VIPs[0], config.Reveal(x.Secrets))
	if err != nil {
		return peer{skipped: unchecked("peer "+address.String(), err)}
	}
	return peer{Inspection: seen, address: address}
}

func (x *exam) checkPeers(context.Context) []diag.Finding {
	var findings []diag.Finding
	for _, p := range x.peers() {
		findings = append(findings, x.peerFindings(p)...)
	}
	return findings
}

func (x *exam) peerFindings(p peer) []diag.Finding {
	port := x.Config.GossipPort
	open := func(protocols string) string {
		return fmt.Sprintf("Open %s port %d between the nodes, both ways (the packages have a firewalld service and a ufw profile, both named cpvip).", protocols, port)
	}
	switch {
	case p.skipped != nil:
		return p.skipped
	case errors.Is(p.JoinErr, gossip.ErrOtherCluster) && slices.ContainsFunc(x.members(), func(m backends.Member) bool { return m.Alive && m.Address == p.address }):
		return nil // The daemon gossips with it, under the label from before a change of the VIP.
	case p.JoinErr != nil && p.Pinged:
		return []diag.Finding{diag.GossipBlocked.New("peer %s answers on UDP port %d, and not on TCP", p.address, port).WithFix("%s", open("TCP"))}
	case errors.Is(p.JoinErr, gossip.ErrNotListening):
		finding := diag.MemberMissing.New("peer %s is up, and refuses connections to port %d", p.address, port).
			WithFix("Start cpvip there, or remove it from `peers`. If it does run, a firewall rejects the port.")
		if !x.daemon().running() {
			finding = finding.WithSeverity(diag.Note) // Before a rollout, this is true of every node.
		}
		return []diag.Finding{finding}
	case errors.Is(p.JoinErr, gossip.ErrWrongSecret):
		return []diag.Finding{diag.WrongSecret.New("peer %s does not accept this node's secret", p.address)}
	case errors.Is(p.JoinErr, gossip.ErrOtherCluster):
		return []diag.Finding{diag.MemberMissing.New("what listens on port %d of peer %s has another first VIP, or is not cpvip", port, p.address).WithSeverity(diag.Failure).
			WithFix("Correct `peers`, or copy this node's config file to that node.")}
	case p.JoinErr != nil:
		return []diag.Finding{diag.GossipBlocked.New("peer %s answers on neither TCP nor UDP port %d", p.address, port).
			WithFix("Check that it is powered on and that this is its address. %s", open("TCP and UDP"))}
	}

	var findings []diag.Finding
	if !p.Pinged {
		findings = append(findings, diag.GossipBlocked.New("peer %s answers on TCP port %d, and not on UDP", p.address, port).WithFix("%s", open("UDP")))
	}
	if p.Meta.Name == x.NodeName {
		findings = append(findings, diag.NameClash.New("peer %s is also named %s", p.address, p.Meta.Name))
	}
	own := x.Config.Hashes()
	if own.Differ(config.Hashes{Full: p.Meta.ConfigHash, Shared: p.Meta.SharedConfigHash}) {
		findings = append(findings, diag.ConfigDiffers.New("peer %s (%s) runs config %s, and %s is %s", p.Meta.Name, p.address, p.Meta.ConfigHash, x.Config.Path, own.Full))
	}
	return findings
}
