package simulator

import (
	"slices"
	"time"

	"github.com/cpvip/cpvip/cluster/internal/election"
)

const roundTrip = 2 * linkDelay

func (w *World) queueResult(n *node, after time.Duration, report func(*election.Machine)) {
	w.queue.push(delivery{at: w.now + after, kind: result, to: n, boot: n.boot, report: report})
}

// finishConnect reports an outcome after a round trip, or no answer after the timeout.
func (w *World) finishConnect(n *node, answered bool, timeout time.Duration, report func(*election.Machine, election.Outcome)) {
	outcome, after := election.Silent, timeout
	if answered {
		outcome, after = election.Accepted, roundTrip
	}
	w.queueResult(n, after, func(m *election.Machine) { report(m, outcome) })
}

func (w *World) canConnect(a, b *node) bool { return w.routes(a, b) && w.routes(b, a) }

func (w *World) admits(to, from *node, service int) bool {
	return w.canConnect(from, to) && !to.firewalled.Has(service) && !to.filtered.Has(service)
}

// answersByTCP reports whether a connect from a peer gets through on the gossip port or on any service's.
func (w *World) answersByTCP(to, from *node, paths []int) bool {
	return w.gossips(from, to) && w.gossips(to, from) ||
		slices.ContainsFunc(paths, func(path int) bool { return w.admits(to, from, w.services.Paths[path].Service) })
}

func (w *World) connect(from *node, action election.Action) {
	answered := !w.setup.IgnoreAnswers && slices.ContainsFunc(w.nodes, func(peer *node) bool {
		atVIP := peer.hasVIP() && !from.indirect
		if w.routed() {
			atVIP = !action.To.IsValid() && peer == w.viaRouters(from)
		}
		return peer != from && (peer.address == action.To || atVIP) && w.answersByTCP(peer, from, action.Paths)
	})
	w.finishConnect(from, answered, election.ConnectTimeout, func(m *election.Machine, outcome election.Outcome) { m.Connected(from.clock(), action.VIP, outcome) })
}

// resolve returns the host that receives a node's packets for a VIP.
func (w *World) resolve(from *node, vip int) *node {
	if w.routed() {
		return w.viaRouters(from)
	}
	answers := func(n *node) bool {
		return n != nil && n != from && n.hasVIP() && w.reaches(from, n) && w.reaches(n, from)
	}
	if answers(w.neighbor[vip]) {
		return w.neighbor[vip]
	}
	if i := slices.IndexFunc(w.nodes, answers); i >= 0 {
		return w.nodes[i]
	}
	return nil
}

func (w *World) check(from *node, action election.Action) {
	outcomes, took := make([]election.Outcome, len(action.Paths)), roundTrip
	for _, holder := range w.holders() {
		holder.missed = election.ServiceSet{}
		for service := range w.services.Names {
			if !w.admits(holder, from, service) || w.faults.arpLoss > 0 || w.resolve(from, 0) != holder {
				holder.missed.Add(service)
			}
		}
	}
	for i, index := range action.Paths {
		path := w.services.Paths[index]
		holder := w.resolve(from, path.VIP)
		switch {
		case from.indirect, w.routed() && w.neighbor[0] == from && from.hasIP():
			outcomes[i] = election.Untried
			continue
		case holder == nil || !w.admits(holder, from, path.Service) || w.chance(w.faults.arpLoss):
			outcomes[i], took = election.Silent, election.CheckTimeout
			continue
		case path.Local:
			if outcomes[i] = election.Greeted; holder.noBackend.Has(path.Service) {
				outcomes[i] = election.Refused
			}
			continue
		case holder.running():
			outcomes[i] = election.Greeted
		default:
			outcomes[i], took = election.Accepted, election.CheckTimeout
		}
		if holder.machine != nil {
			holder.machine.Arrive(election.Arrival{At: max(w.now, holder.stalledUntil) - holder.lostTime, Path: index, Check: true})
		}
	}
	w.queueResult(from, took, func(m *election.Machine) { m.Checked(from.clock(), action, outcomes) })
}

func (w *World) retest(from *node, action election.Action) {
	answered := slices.ContainsFunc(w.nodes, func(peer *node) bool { return peer.address == action.To && w.admits(peer, from, action.Service) })
	w.finishConnect(from, answered, election.PeerTimeout, func(m *election.Machine, outcome election.Outcome) { m.Retested(from.clock(), action.To, outcome) })
}

func (w *World) checkConnectivity(from *node) {
	answered := from.hasClient() && from.hasIP() ||
		slices.ContainsFunc(w.nodes, func(peer *node) bool { return peer != from && w.answersByTCP(peer, from, []int{0}) })
	w.finishConnect(from, answered, election.PeerTimeout, func(m *election.Machine, outcome election.Outcome) { m.ConnectivityChecked(from.clock(), outcome) })
}
