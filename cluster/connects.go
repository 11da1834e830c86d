package cluster

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	"github.com/cpvip/cpvip/cluster/internal/election"
	"github.com/cpvip/cpvip/internal/netif"
)

// connectivityPeers is how many peers a holder tries when it checks its own connectivity.
const connectivityPeers = 8

// inBackground runs a connect off the loop, and then gives the machine its result.
func (l *electionLoop) inBackground(ctx context.Context, connect func() (report func())) {
	l.node.background.Go(func() {
		select {
		case l.inputs <- connect():
		case <-l.ended:
		case <-ctx.Done():
		}
	})
}

// connectToVIP connects to a VIP or to its holder, on the gossip port and on the ports of the action's paths.
func (l *electionLoop) connectToVIP(ctx context.Context, action election.Action) {
	n, settings := l.node, l.settings
	vip, ports := n.options.VIPs[action.VIP], []uint16{n.options.Port}
	for _, path := range action.Paths {
		ports = append(ports, l.catalog.targets[path].FirstPort)
	}
	if action.Op == election.ConnectAllPorts && settings.ServicePort != 0 {
		ports = append(ports, settings.ServicePort)
	}
	indirect := slices.Contains(n.options.Seat.Link().Indirect, vip)
	if action.To.IsValid() {
		vip, indirect = action.To, false
	}
	for _, port := range ports {
		l.inBackground(ctx, func() func() {
			if n.options.Routing != nil && !action.To.IsValid() {
				outcome := n.askThroughRouters(ctx, netip.AddrPortFrom(vip, port))
				return func() { l.machine.Connected(l.now, action.VIP, outcome) }
			}
			outcome := election.Silent
			if !indirect || !isOnThisHost(vip) {
				outcome = n.dialer.tryPort(ctx, netip.AddrPortFrom(vip, port), election.ConnectTimeout)
			}
			switch {
			// The refusal may be a router's.
			case outcome == election.Refused && indirect,
				// Without a neighbor entry, the answer came from a NAT rule on this host.
				outcome == election.Accepted && port != n.options.Port && !settings.AskByTCP && n.options.Seat.NeighborMAC(vip) == nil:
				outcome = election.Silent
			}
			return func() { l.machine.Connected(l.now, action.VIP, outcome) }
		})
	}
}

// isOnThisHost reports whether a connection to a VIP would end on this host, as it does where kube-proxy has a copy.
func isOnThisHost(vip netip.Addr) bool {
	source, _ := netif.SourceToward(vip)
	return source == vip
}

func (l *electionLoop) check(ctx context.Context, action election.Action) {
	targets, indirect := l.catalog.targets, l.node.options.Seat.Link().Indirect
	l.inBackground(ctx, func() func() {
		outcomes := make([]election.Outcome, len(action.Paths))
		var checks sync.WaitGroup
		for i, path := range action.Paths {
			checks.Go(func() {
				target, check := targets[path].address(), l.node.dialer.check
				if targets[path].Local {
					check = l.node.dialer.checkServer
				}
				switch {
				case l.node.options.Routing != nil && isOnThisHost(target.Addr()):
					outcomes[i] = l.node.checkThroughRouters(ctx, target, targets[path].Local)
				case !slices.Contains(indirect, target.Addr()):
					outcomes[i] = check(ctx, target)
				// Where this host does not reach the VIP as a client does, only success means anything.
				case !isOnThisHost(target.Addr()) && check(ctx, target) == election.Greeted:
					outcomes[i] = election.Greeted
				default:
					outcomes[i] = election.Untried
				}
				if outcomes[i] != election.Greeted {
					targets[path].offset.Add(1)
				}
			})
		}
		checks.Wait()
		return func() { l.machine.Checked(l.now, action, outcomes) }
	})
}

func (l *electionLoop) retest(ctx context.Context, action election.Action) {
	target := netip.AddrPortFrom(action.To, l.catalog.Services[action.Service].FirstPort)
	l.inBackground(ctx, func() func() {
		outcome := l.node.dialer.tryPort(ctx, target, election.PeerTimeout)
		return func() { l.machine.Retested(l.now, action.To, outcome) }
	})
}

// checkConnectivity connects to the hosts that should answer. A refusal is an answer too.
// It tries none if none is on the VIP's network, since their silence would prove nothing.
func (l *electionLoop) checkConnectivity(ctx context.Context) {
	n := l.node
	var targets []netip.AddrPort
	hosts := n.arrivals.recentClients()
	if len(hosts) > 0 || !n.options.Seat.Link().PeersElsewhere {
		hosts = append(hosts, l.peers[:min(len(l.peers), connectivityPeers)]...)
	}
	for _, host := range hosts {
		targets = append(targets, netip.AddrPortFrom(host, n.options.Port))
		// The gossip port may be what is blocked.
		if port := l.settings.BackendPort; port != 0 && slices.Contains(l.peers, host) {
			targets = append(targets, netip.AddrPortFrom(host, port))
		}
	}
	l.inBackground(ctx, func() func() {
		outcomes := make([]election.Outcome, len(targets))
		var calls sync.WaitGroup
		for i, target := range targets {
			calls.Go(func() { outcomes[i] = n.dialer.tryPort(ctx, target, election.PeerTimeout) })
		}
		limited, cancel := context.WithTimeout(ctx, election.PeerTimeout)
		defer cancel()
		answered := n.options.ClientAnswers != nil && n.options.ClientAnswers(limited)
		calls.Wait()
		best := election.Untried
		if answered {
			best = election.Accepted
		} else if len(outcomes) > 0 {
			best = slices.Max(outcomes)
		}
		return func() { l.machine.ConnectivityChecked(l.now, best) }
	})
}
