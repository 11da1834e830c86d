package cluster

import (
	"context"
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cpvip/cpvip/cluster/internal/election"
	"github.com/cpvip/cpvip/internal/hairpin"
	"github.com/cpvip/cpvip/internal/netif"
)

// Routing is for nodes that share no LAN, and announce the VIPs to routers.
//
// The Seat then has less to do. Hold and Release only begin and end this node's time as holder, and Advertise says how
// long the VIPs stay. Evict comes a little later, and should spare the clients on this host. Link.MACs, Sightings, Probe
// and Announce have no effect.
type Routing struct {
	// Advertise is called from the election's loop at each change, and every second while Present is set.
	// Report a failure through Link.CannotAnnounce.
	Advertise func(Route)
	// Standbys makes every node that can serve keep the VIPs and announce a route. Leave
	// it unset if the routes cannot carry a Preference.
	Standbys bool
	// Routers returns those that a node which has the VIPs can try them through, beside its own gateway. It may be nil.
	Routers func() []netip.Addr
}

// Route is what this node should tell the routers.
type Route struct {
	// Present says whether to add or renew the VIPs, or to remove them. It outlasts the announcement by a moment.
	Present    bool
	Preference Preference
}

// Preference ranks the nodes' routes. Apart from Withdrawn, routers must choose the lowest.
type Preference int

// The preferences.
const (
	Withdrawn = Preference(election.Withdrawn)
	// Outbidding is a new holder's, while the routers may still have the last holder's route.
	Outbidding = Preference(election.Outbidding)
	Preferred  = Preference(election.Preferred)
	// Doubtful is that of a holder that may only be cut off from the real one.
	Doubtful = Preference(election.Doubtful)
	// Backup is the successor's. Each further standby adds one.
	Backup = Preference(election.Backup)
)

// The values of Member.Route.
const (
	RoutePreferred = "preferred"
	RouteBackup    = "backup"
	RouteNone      = "none"
	// RouteFailing means that it cannot announce a route.
	RouteFailing = "failing"
)

// returnedLimit checks in a row that come back show that the routers prefer this standby.
const returnedLimit = 6

func (r *Routing) forElection() election.Routing {
	switch {
	case r == nil:
		return election.NotRouted
	case r.Standbys:
		return election.AllRoute
	default:
		return election.HolderRoutes
	}
}

// describeRoute is empty on a LAN.
func (l *electionLoop) describeRoute(state election.State) string {
	switch {
	case l.node.options.Routing == nil:
		return ""
	case l.link != nil && l.link.CannotAnnounce:
		return RouteFailing
	case state.Route == election.Withdrawn:
		return RouteNone
	case state.Holding:
		return RoutePreferred
	default:
		return RouteBackup
	}
}

// link is the Seat's. On a routed network it has a made-up MAC, since the election tells holders apart by it.
func (n *Node) link() Link {
	link := n.options.Seat.Link()
	if n.options.Routing != nil {
		mac := binary.LittleEndian.AppendUint64([]byte{2}, n.boot)[:len(election.MAC{})]
		link.MACs = slices.Repeat([]net.HardwareAddr{mac}, len(n.options.VIPs))
	}
	return link
}

// routedDialer connects to a VIP from a standby, which may have that VIP itself.
type routedDialer struct {
	// turn moves on to the next router after each failure.
	turn atomic.Uint32
	// returned counts the VIP checks that have come back to this node since one last reached another.
	returned atomic.Uint32
}

func (n *Node) sendThroughRouter(ctx context.Context, probe hairpin.Probe, timeout time.Duration) hairpin.Result {
	var routers []netip.Addr
	if n.options.Routing.Routers != nil {
		routers = n.options.Routing.Routers()
	}
	// The routers may be route reflectors that forward nothing.
	if beside := netif.Beside(probe.To.Addr()); beside.IsValid() {
		routers = slices.Insert(slices.Clone(routers), min(1, len(routers)), beside)
	}
	if len(routers) == 0 {
		return hairpin.Unsent
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	turn := n.routed.turn.Load()
	probe.Via = routers[int(turn)%len(routers)]
	result := probe.Send(ctx)
	if result < hairpin.Accepted {
		n.routed.turn.CompareAndSwap(turn, turn+1)
	}
	return result
}

// askThroughRouters finds out whether the routers lead to another host that has a VIP. A refusal may be a router's, so it is no answer.
func (n *Node) askThroughRouters(ctx context.Context, target netip.AddrPort) election.Outcome {
	var answered bool
	if isOnThisHost(target.Addr()) {
		answered = n.sendThroughRouter(ctx, hairpin.Probe{To: target}, election.ConnectTimeout) == hairpin.Accepted
	} else {
		answered = n.dialer.ping(ctx, target, election.ConnectTimeout) == election.Accepted
	}
	if answered {
		return election.Accepted
	}
	return election.Silent
}

// checkThroughRouters is a VIP check from a host that has the VIP. No balancer would reply for a local service.
func (n *Node) checkThroughRouters(ctx context.Context, target netip.AddrPort, local bool) election.Outcome {
	result := n.sendThroughRouter(ctx, hairpin.Probe{To: target, Finish: !local}, election.CheckTimeout)
	if local && result == hairpin.Accepted {
		result = hairpin.Greeted
	}
	switch result {
	case hairpin.Greeted:
		n.routed.returned.Store(0)
		return election.Greeted
	case hairpin.Accepted:
		return election.Accepted
	case hairpin.Lost:
		return election.Silent
	case hairpin.Returned:
		n.routed.returned.Add(1)
	case hairpin.Unsent:
	}
	return election.Untried
}
