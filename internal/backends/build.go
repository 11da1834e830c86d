// Package backends works out which backends a service has, and how they are
// checked. It does no I/O, so the daemon and doctor get the same result from the same facts.
package backends

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/health"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/follow"
	"github.com/cpvip/cpvip/internal/resolve"
)

// Input is everything that decides a service's backends.
type Input struct {
	Config  *config.Config
	Service config.Service
	// Members are the cluster's nodes, this one included.
	Members []Member
	// Local are this host's addresses.
	Local []netip.Addr
	// Answers are for the names that Names returns.
	Answers resolve.Answers
	// Reports are the results of the health checks that List.Targets asks for.
	Reports map[Target]health.Report
	Drained []netip.Addr
	// Followed are the backends that a service has learned. FollowProven means that one of them has served.
	Followed     []follow.Backend
	FollowProven bool
}

// Member is a node of the cluster.
type Member struct {
	Name    string
	Address netip.Addr
	Alive   bool
	// Former means that it is not expected back, so its backends count only while they pass their checks.
	Former bool
}

// Names returns the DNS names that the backends of a config depend on.
func Names(cfg *config.Config) []string {
	var names []string
	for _, service := range cfg.Services {
		for _, entry := range (Input{Config: cfg, Service: service}).entries() {
			if resolve.IsName(entry.Host) && !slices.Contains(names, entry.Host) {
				names = append(names, entry.Host)
			}
		}
	}
	return names
}

// Build returns the backends of a service. One server is one backend, however
// many entries and addresses lead to it.
func Build(in Input) List {
	list := List{service: in.Service}
	entries := in.entries()
	answers := resolve.Answers{}
	for _, entry := range entries {
		answers[entry.Host] = in.Answers.Get(entry.Host)
	}
	hosts := answers.Hosts()

	var servers []*Backend
	byID, used := map[netip.AddrPort]*Backend{}, map[*Backend]bool{}
	listed, configured := map[netip.AddrPort]bool{}, map[*Backend]bool{}
	byEntry := make([]families, len(entries))
	for i, entry := range entries {
		answer := answers[entry.Host]
		if answer.Pending() || answer.Err != nil {
			list.Unresolved = append(list.Unresolved, Unresolved{Entry: entry, Answer: answer})
		}
		for _, address := range in.addressesOf(entry, answer, hosts) {
			backend := in.newBackend(entry, address, hosts)
			isNew, server := !listed[backend.Address], byID[backend.ID()]
			listed[backend.Address] = true
			switch {
			case in.isOwnListener(backend.Address):
				if isNew {
					list.Loops = append(list.Loops, *backend)
				}
				continue
			case server == nil && len(servers) == config.MaxBackends:
				list.Truncated = true
				continue
			case server == nil:
				server, byID[backend.ID()], servers = backend, backend, append(servers, backend)
			case isNew:
				server.addPath(backend.Path)
			}
			byEntry[i].add(address, server)
			configured[server] = configured[server] || !in.Service.UsesNodes() || i < len(in.Config.Peers)
		}
	}

	for _, f := range byEntry {
		for _, server := range f.choose() {
			used[server] = true
		}
	}
	for _, server := range servers {
		for _, path := range server.Paths {
			list.targets = append(list.targets, path.Target)
		}
		switch in.withholdUnverified(server); {
		case !used[server]:
			list.Spares = append(list.Spares, *server)
		case !configured[server] && in.isDormant(server):
			list.Dormant = append(list.Dormant, *server)
		default:
			list.Backends = append(list.Backends, *server)
		}
	}
	return list
}

// entries returns the service's own backends, or those that it follows, or else the peers and the members.
func (in Input) entries() []config.Backend {
	if len(in.Service.Backends) > 0 {
		return in.Service.Backends
	}
	if len(in.Service.Follow) > 0 {
		return in.followedEntries()
	}
	hosts := slices.Clone(in.Config.Peers)
	for _, member := range slices.SortedFunc(slices.Values(in.Members), func(a, b Member) int { return a.Address.Compare(b.Address) }) {
		if member.Address.IsValid() {
			hosts = append(hosts, member.Address.String())
		}
	}
	entries := make([]config.Backend, len(hosts))
	for i, host := range hosts {
		entries[i] = config.Backend{Host: host, Port: in.Service.BackendPort, Weight: 1}
	}
	return entries
}

// addressesOf returns the addresses to use for an entry, the preferred one first.
// A peer is one node, so its name leads only to the member that has one of its addresses, once that is known.
func (in Input) addressesOf(entry config.Backend, answer resolve.Answer, hosts resolve.Hosts) []netip.Addr {
	addresses := answer.Routable()
	if isPeer := in.Service.UsesNodes() && len(in.Config.VIPs) > 0; !isPeer || !resolve.IsName(entry.Host) {
		return addresses
	}
	if i := slices.IndexFunc(addresses, func(a netip.Addr) bool { return in.memberAt(a) != "" }); i >= 0 {
		member := addresses[i]
		return slices.Insert(slices.DeleteFunc(addresses, func(a netip.Addr) bool { return a == member || !slices.Contains(hosts[member], a) }), 0, member)
	}
	addresses, _ = resolve.Answer{Addresses: addresses}.NodeAddresses()
	return addresses
}

func (in Input) newBackend(entry config.Backend, address netip.Addr, hosts resolve.Hosts) *Backend {
	target := Target{Address: netip.AddrPortFrom(address, entry.Port)}
	if resolve.IsName(entry.Host) {
		target.DNSName = entry.Host
	}
	b := &Backend{Path: Path{Target: target, Report: in.Reports[target]}, Host: hosts.Expand(address), Weight: entry.Weight, Backup: entry.Backup}
	b.Paths, b.Member, b.Drained = []Path{b.Path}, in.memberAt(b.Host...), b.IsOn(in.Drained)
	b.Own = b.IsOn(in.Local) || address.IsLoopback()
	b.DrainedUpstream = slices.ContainsFunc(in.Followed, func(f follow.Backend) bool { return f.Drained && f.Host == address })
	b.Drained = b.Drained || b.DrainedUpstream
	return b
}

// isDormant reports whether a backend is there only for a member that is not alive, and shows no sign of serving.
func (in Input) isDormant(b *Backend) bool {
	return slices.ContainsFunc(in.Members, func(m Member) bool {
		return m.Address == b.Address.Addr() && (m.Former && !b.Report.State.Serving() || !m.Alive && in.Service.Check.Type == config.CheckNone)
	})
}

func (in Input) memberAt(addresses ...netip.Addr) string {
	for _, member := range in.Members {
		if slices.Contains(addresses, member.Address) {
			return member.Name
		}
	}
	return ""
}

// isOwnListener reports whether a connection to backend would come back to cpvip.
func (in Input) isOwnListener(backend netip.AddrPort) bool {
	address, service := backend.Addr(), in.Service
	if address.IsUnspecified() || slices.Contains(in.Config.VIPs, address) {
		return true
	}
	if !service.Port.Contains(cmp.Or(backend.Port(), service.Port.First)) {
		return false
	}
	isLocal := address.IsLoopback() || slices.Contains(in.Local, address)
	return slices.Contains(service.Addresses, address) || isLocal && listensEverywhere(service)
}

// NeedsLocal reports whether Input.Local matters for a service.
func NeedsLocal(service config.Service) bool {
	return listensEverywhere(service) || service.Forwarding != config.ForwardRelay
}

func listensEverywhere(service config.Service) bool {
	return len(service.Addresses) == 0 || slices.ContainsFunc(service.Addresses, netip.Addr.IsUnspecified)
}
