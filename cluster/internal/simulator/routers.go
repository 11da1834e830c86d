package simulator

import (
	"time"

	"github.com/cpvip/cpvip/cluster/internal/election"
)

// routeLifetime is how long the routers keep a silent node's route.
const routeLifetime = 3 * time.Second

// route is a node's announcement, on a routed network.
type route struct {
	// wanted is what the daemon announces, and known what the routers have.
	wanted, known election.Preference
	// heard is when the session last worked, and down means that it has ended.
	heard time.Duration
	down  bool
}

func (w *World) routed() bool { return w.setup.Routing != election.NotRouted }

func (n *node) announce(action election.Action) {
	n.route.wanted = action.Preference
	switch {
	case !action.Present && action.Preference != election.Withdrawn:
		n.world.violate("%s announces a VIP that it does not have", n.name)
	case !action.Present:
		n.vipUntil = 0
	case n.hold() != nil:
		n.route.wanted = election.Withdrawn
	}
	n.world.converge()
}

// converge brings the routers up to date. Of equal routes they keep the one that they use.
func (w *World) converge() {
	var best *node
	for _, n := range w.nodes {
		n.updateRoute()
		if known := n.route.known; known != election.Withdrawn && (best == nil || known < best.route.known || known == best.route.known && n == w.neighbor[0]) {
			best = n
		}
	}
	for vip := range w.neighbor {
		w.neighbor[vip] = best
	}
}

// updateRoute takes the fault that stops ARP on a LAN for one that stops the session.
func (n *node) updateRoute() {
	r, now := &n.route, n.world.now
	ownSession := n.world.setup.Routing == election.AllRoute
	if ownSession && n.machine == nil || !ownSession && !n.hasVIP() {
		r.wanted = election.Withdrawn
	}
	if n.hasIP() && !n.arpFails && (!ownSession || now >= n.stalledUntil) {
		r.known, r.heard = r.wanted, now
	}
	down := n.arpFails || now-r.heard > routeLifetime
	if down {
		r.known = election.Withdrawn
	}
	n.linkChanged, r.down = n.linkChanged || ownSession && down != r.down, down
}

// viaRouters returns the other host that gets a node's packets for the VIP, if it has the VIP.
func (w *World) viaRouters(from *node) *node {
	if to := w.neighbor[0]; to != nil && to != from && to.hasVIP() {
		return to
	}
	return nil
}

// leaders returns the nodes whose daemons say that they are the holder.
func (w *World) leaders() (found []*node) {
	for _, n := range w.nodes {
		if n.machine != nil && n.machine.State().Holding {
			found = append(found, n)
		}
	}
	return found
}

// checkRoutedRecovery ends every fault, and then expects one stable holder with the best route, and standbys with theirs.
func (w *World) checkRoutedRecovery() {
	w.endFaults()
	w.run(2 * recoveryLimit)
	leaders := w.leaders()
	if len(leaders) != 1 {
		w.violate("%d holders, %v after the faults ended", len(leaders), 2*recoveryLimit)
		return
	}
	holder := leaders[0]
	for end := w.now + recoveryWatch; w.now < end && w.checker.violation == nil; w.run(tickInterval) {
		if w.neighbor[0] != holder || !holder.machine.State().Holding {
			w.violate("the routers do not stay with %s", holder.name)
		}
	}
	for _, n := range w.nodes {
		state := n.machine.State()
		backup := n != holder && w.setup.Routing == election.AllRoute && state.UnreachableServices.IsZero()
		if state.Holder != holder.address || backup != (n.route.known >= election.Backup) || (n == holder || backup) != n.hasVIP() {
			w.violate("%s takes %s for the holder, and announces %d", n.name, state.HolderName, n.route.known)
		}
	}
}
