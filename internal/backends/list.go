package backends

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/health"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/resolve"
)

// List is the backends of one service, and the entries that gave none.
type List struct {
	Backends []Backend
	// Spares are the addresses of a round-robin name in the family that is not in use.
	// They are checked, and become the Backends if no address of the other family serves.
	Spares []Backend
	// Dormant are on nodes that have left the cluster, and fail their checks or have none. They are Backends again once they pass.
	Dormant []Backend
	// Loops lead back to cpvip itself, and are not used.
	Loops      []Backend
	Unresolved []Unresolved
	// Truncated is set if there were more than config.MaxBackends.
	Truncated bool

	service config.Service
	targets []Target
}

// Unresolved is an entry whose name has not been looked up yet, or whose latest
// lookup failed. If the answer has addresses from before, they are still used.
type Unresolved struct {
	Entry config.Backend
	resolve.Answer
}

// Target is what one health check connects to.
type Target struct {
	// Address has port zero in a port range, where the client's port is used.
	Address netip.AddrPort
	// DNSName is the name that the address came from, if any. TLS checks verify it.
	DNSName string
}

// Path is one address of a backend, and its health.
type Path struct {
	Target
	Report health.Report
	// Withheld means that it must get no client at all.
	Withheld bool
}

// Backend is one server behind a service.
type Backend struct {
	// Path is the one that new clients take: the first of the healthiest Paths.
	Path
	// Paths are all that are checked, the preferred one first.
	Paths []Path
	// Host has every known address of the machine, even one without a route.
	Host []netip.Addr
	// Member is the name of the cluster node that it runs on, if any.
	Member string
	// Own means that it runs on this host. It needs Input.Local.
	Own     bool
	Weight  int
	Backup  bool
	Drained bool
	// DrainedUpstream means that the drain is that of the cluster which the service follows.
	DrainedUpstream bool
}

// ID identifies a backend within its service, whichever Path it uses.
func (b Backend) ID() netip.AddrPort { return netip.AddrPortFrom(b.Host[0], b.Address.Port()) }

// IsOn reports whether the backend's machine has one of the addresses.
func (b Backend) IsOn(addresses []netip.Addr) bool {
	return slices.ContainsFunc(b.Host, func(a netip.Addr) bool { return slices.Contains(addresses, a) })
}

// Name returns the DNS name or else the member's name. It may be empty.
func (b Backend) Name() string { return cmp.Or(b.DNSName, b.Member) }

// String returns the address, and the name if there is one.
func (b Backend) String() string {
	if b.Name() == "" {
		return FormatAddress(b.Address)
	}
	return fmt.Sprintf("%s (%s)", FormatAddress(b.Address), b.Name())
}

// FormatAddress leaves out the port for a backend of a port range, which has none.
func FormatAddress(address netip.AddrPort) string {
	if address.Port() == 0 {
		return address.Addr().String()
	}
	return address.String()
}

// All returns the backends, the spares and the dormant ones.
func (l List) All() []Backend { return slices.Concat(l.Backends, l.Spares, l.Dormant) }

// Targets returns what must be health checked, in the order of the entries. It does not depend on Input.Reports.
func (l List) Targets() []Target { return l.targets }

// ForBalancer returns the list in the balancer's terms. An address that is not
// in use is listed as an unready backup: it gets no share of the clients, but is
// tried when the others fail, and the connections that it has are still counted and reset.
func (l List) ForBalancer() []balancer.Backend {
	check := l.service.Check
	backends := make([]balancer.Backend, 0, len(l.Backends))
	for i, b := range l.All() {
		samePort := check.Port == 0 || check.Port == b.Address.Port()
		for _, path := range b.Paths {
			if path.Withheld {
				continue
			}
			inUse := i < len(l.Backends) && path.Target == b.Target
			state := balancerStates[path.Report.State]
			if !inUse && path.Report.State.Serving() {
				state = balancer.Unready
			}
			backends = append(backends, balancer.Backend{
				Address: path.Address, Weight: b.Weight, Backup: b.Backup || !inUse, Drained: b.Drained, State: state, Broken: path.Report.Broken,
				FullyChecked: samePort && check.Type != config.CheckNone && check.Type != config.CheckTCP,
			})
		}
	}
	return backends
}

var balancerStates = map[health.State]balancer.State{
	health.Unknown:    balancer.Unready,
	health.Ready:      balancer.Ready,
	health.Unverified: balancer.Unverified,
	health.Unready:    balancer.Unready,
	health.Refusing:   balancer.Refusing,
	health.Silent:     balancer.Silent,
}

// Availability says whether a node can serve a service's clients.
type Availability struct {
	// Serving means that a backend which it can use passes its checks.
	Serving bool
	// Unsettled means that this may soon change: the first checks are still
	// running, or every serving backend has just failed one.
	Unsettled bool
}

// Availability sums up the backends that this node would give clients to. With local
// forwarding that is its own, even if it is drained: the election puts a drained node last.
func (l List) Availability() Availability {
	if l.service.Forwarding == config.ForwardLocal {
		return l.availabilityOf(func(b Backend) bool { return b.Own })
	}
	return l.availabilityOf(func(b Backend) bool { return !b.Drained })
}

func (l List) availabilityOf(usable func(Backend) bool) Availability {
	var serving, certain, unchecked bool
	for _, b := range l.Backends {
		if usable(b) {
			serving = serving || b.Report.State.Serving()
			certain = certain || b.Report.State.Serving() && !b.Report.Doubted
			unchecked = unchecked || b.Report.State == health.Unknown
		}
	}
	return Availability{Serving: serving, Unsettled: !certain && (serving || unchecked)}
}

// DependsOn reports whether draining hosts would take away the last serving backend.
func (l List) DependsOn(hosts []netip.Addr) bool {
	return l.availabilityOf(func(b Backend) bool { return !b.Drained }).Serving &&
		!l.availabilityOf(func(b Backend) bool { return !b.Drained && !b.IsOn(hosts) }).Serving
}
