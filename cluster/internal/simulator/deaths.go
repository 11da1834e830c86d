package simulator

import (
	"net/netip"
	"slices"
	"time"

	"github.com/cpvip/cpvip/cluster/internal/election"
)

var clientAddress = netip.AddrFrom4([4]byte{192, 0, 2, 50})

func (w *World) nodeAt(address netip.Addr) *node {
	return w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return n.address == address })]
}

// ping reports only answers, since the machine ignores silence. The client's host answers no connect.
func (w *World) ping(from *node, action election.Action) {
	if action.Op == election.PingClients {
		return
	}
	var paths []int
	if action.Op == election.PingAllPorts {
		paths = []int{0}
	}
	if w.answersByTCP(w.nodeAt(action.To), from, paths) && !w.chance(w.faults.arpLoss) {
		w.queueResult(from, roundTrip, func(m *election.Machine) { m.Pinged(from.clock(), action.To, election.Accepted) })
	}
}

func (w *World) probeHost(from *node, action election.Action) {
	w.checkBudget(from)
	host, answered := clientAddress, from.onNetwork()
	if action.Op == election.ProbeHost {
		to := w.nodeAt(action.To)
		host, answered = action.To, w.reaches(from, to) && w.reaches(to, from) && !to.losesARP
	}
	took := action.Wait
	if answered = answered && !from.losesARP && !w.chance(w.faults.arpLoss); answered {
		took = roundTrip
	}
	w.queueResult(from, took, func(m *election.Machine) { m.HostProbed(from.clock(), host, answered) })
}

// checkDeath is the rule against needless resets: a holder reports no death of a host that it can
// find, or did find a moment ago. The holder that it replaced has no clients here to reset.
func (w *World) checkDeath(holder, dead *node) {
	if w.now-holder.vipSince < w.setup.FailoverTime/2 || w.routed() {
		return
	}
	const slack = 5 * time.Millisecond
	if w.canDetect(holder, dead) && w.now-max(w.checker.detectFailedAt[holder.index][dead.index], dead.pausedUntil) > w.setup.FailoverTime/5+slack {
		w.violate("%s took the host of %s for dead while it answered", holder.name, dead.name)
	}
}
