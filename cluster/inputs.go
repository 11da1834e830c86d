package cluster

import (
	"net"
	"reflect"
	"slices"

	"github.com/cpvip/cpvip/cluster/internal/election"
	"github.com/cpvip/cpvip/internal/gossip"
)

// reportChanges tells the machine about changes to the settings, the members and the link.
func (l *electionLoop) reportChanges() {
	n := l.node
	if settings := n.settings.Load(); settings != l.settings {
		l.settings, l.catalog = settings, newCatalog(settings.Services, n.options.VIPs)
		l.machine.Configure(l.now, settings.forElection(n.options.Routing))
		l.machine.SetServices(l.now, election.Services{ServiceList: l.catalog.ServiceList, Paths: l.catalog.paths})
		l.staleView.Store(true)
	}
	if l.assumed.Load() {
		l.machine.AssumeAnswers()
		l.publishState()
		l.assumed.Store(false)
	}
	if l.staleView.Swap(false) {
		l.machine.SetView(l.now, l.view())
	}
	l.gossiped = l.gossiped || n.members.Gossiping()
	seen := n.link()
	link := election.Link{Up: seen.Up && len(seen.MACs) == len(n.options.VIPs) && l.gossiped, Leased: seen.Leased, Foreign: seen.Foreign}
	link.Indirect, link.PeersElsewhere = slices.Contains(seen.Indirect, n.options.VIPs[0]), seen.PeersElsewhere
	// Any node may answer for a routed VIP, so only the holder's own address shows that it can receive.
	link.Indirect = link.Indirect || n.options.Routing != nil
	link.CannotAnnounce, link.RouteIgnored = seen.CannotAnnounce, seen.RouteIgnored
	for _, mac := range seen.MACs {
		link.MACs = append(link.MACs, toMAC(mac))
	}
	if !reflect.DeepEqual(&link, l.link) {
		l.link = &link
		l.machine.SetLink(l.now, link)
		n.members.Publish(func(meta *gossip.Meta) { meta.Eligible = link.Up && !link.Foreign })
		n.members.Refresh()
	}
}

func (l *electionLoop) view() election.View {
	ownNoBackend, pending := l.node.members.PublishBackends(l.catalog.Catalog, *l.node.backends.Load())
	self, members := l.node.members.Members()
	own := l.node.members.Meta()
	view := election.View{Self: self, Partial: len(l.settings.Peers) == 0, Pending: pending}
	l.peers = nil
	for _, m := range members {
		view.Partial = view.Partial || !m.Alive
		if !m.Address.IsValid() {
			continue
		}
		noBackend, unreachable := l.catalog.Unserved(m.Meta)
		if own.Serving && !l.catalog.SharedBy(m.Meta) {
			noBackend = noBackend.Union(ownNoBackend) // otherwise two such nodes could each rank the other first
		}
		view.Nodes = append(view.Nodes, election.Node{
			Address: m.Address, Name: m.Meta.Name, Alive: m.Alive, Drained: l.node.members.Drains().Has(m.Address),
			Eligible: m.Meta.Eligible, Faulty: m.Meta.Faulty, Unsteady: m.Meta.Unsteady, Boot: m.Meta.Boot,
			NoBackend: noBackend, Unreachable: unreachable, Checks: l.catalog.SharedBy(m.Meta),
			ProbeHandling: election.ProbeHandling{Answers: m.Meta.ProxyARP, Drops: m.Meta.ProbesDropped},
			LacksFirstVIP: len(m.Meta.VIPs.Lacks(l.node.options.VIPs[:1])) > 0,
		})
		if m.Address != self {
			l.peers = append(l.peers, m.Address)
		}
	}
	return view
}

func (l *electionLoop) reportClients() {
	for _, arrival := range l.node.arrivals.take(l.catalog) {
		l.machine.Arrive(arrival)
	}
	generation, remote := l.node.options.Seat.ClientCounts()
	if !l.machine.State().Holding {
		l.remoteClients = remote
		return
	}
	if remote != l.remoteClients {
		l.remoteClients = remote
		l.machine.Served(l.now)
	}
	if generation != l.generation {
		l.generation = generation
		l.node.clients.changed.Notify()
	}
}

func (l *electionLoop) reportSighting(seen Sighting) {
	sighting := election.Sighting{Kind: election.Claimed, VIP: slices.Index(l.node.options.VIPs, seen.Address), MAC: toMAC(seen.MAC)}
	if seen.Probe {
		sighting.Kind = election.Probed
	} else if seen.Answer {
		sighting.Kind = election.Answered
	}
	if sighting.VIP >= 0 {
		l.machine.Observe(l.now, sighting)
	}
}

func toMAC(address net.HardwareAddr) (mac election.MAC) {
	copy(mac[:], address)
	return mac
}
