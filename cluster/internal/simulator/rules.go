package simulator

import (
	"fmt"
	"time"

	"github.com/cpvip/cpvip/cluster/internal/election"
)

const (
	// healLimit is how long there may be two holders that hear each other and gossip. Three
	// or more take longer. Without gossip, each must first notice that the other is missing,
	// or with conflictCheck tcp wait for its routine announcement.
	healLimit         = 2500 * time.Millisecond
	noGossipHealLimit = 7 * time.Second
	tcpHealLimit      = 14 * time.Second
	// noProbesHealLimit is for a network that does not deliver probes, which the holders may first have to detect.
	noProbesHealLimit = 24 * time.Second
	arpFramesLimit    = 9
	recoveryLimit     = 8 * time.Second
	recoveryWatch     = 2 * time.Second
)

// checker has the state behind the rules that every history must keep.
type checker struct {
	violation error
	// These say when a fault last kept two nodes from hearing each other's ARP, the first from
	// finding that the second has the VIP, and both from gossiping or acting.
	arpFailedAt, detectFailedAt, gossipFailedAt [maxNodes][maxNodes]time.Duration
	// These say when there were last three holders, and two. Three take longer to settle,
	// since each has only one ARP budget.
	threeHolders, twoHolders time.Duration
	// frames has the last second of each daemon's ARP, and portFrames its kernel's replies too.
	frames, portFrames [maxNodes]lastSecond
	// portPeak is the most that portFrames has held. Tests limit it and no rule does, since
	// enough peers can cause any number of replies.
	portPeak int
	settling settling
}

func (w *World) violate(format string, args ...any) {
	if w.checker.violation == nil {
		w.checker.violation = fmt.Errorf("at %v: %s", w.now, fmt.Sprintf(format, args...))
	}
}

// noteFaults runs before every change to the faults, so that it records when each fault ended.
func (w *World) noteFaults() {
	for _, a := range w.nodes {
		for _, b := range w.nodes {
			if !w.hearEachOther(a, b) {
				w.checker.arpFailedAt[a.index][b.index] = w.now
			}
			if !w.canDetect(a, b) {
				w.checker.detectFailedAt[a.index][b.index] = w.now
			}
			if !w.workTogether(a, b) {
				w.checker.gossipFailedAt[a.index][b.index] = w.now
			}
		}
	}
}

func (w *World) hearEachOther(a, b *node) bool {
	return w.reaches(a, b) && w.reaches(b, a) && w.faults.arpLoss == 0 && !a.arpFails && !b.arpFails && !a.losesARP && !b.losesARP
}

// canDetect reports whether a standby's conflict check would get an answer from a holder.
func (w *World) canDetect(standby, holder *node) bool {
	return w.hearEachOther(standby, holder) && (w.probesWork() || w.answersByTCP(holder, standby, []int{0}))
}

func (w *World) probesWork() bool {
	return w.setup.Ask != election.AskByTCP && w.setup.ProbeHandling == election.ProbeHandling{}
}

func (w *World) workTogether(a, b *node) bool {
	return w.gossips(a, b) && w.gossips(b, a) && w.faults.gossipLoss == 0 && a.running() && b.running()
}

// overlap returns how long other has had the VIP while it and n could hear each other.
func (w *World) overlap(n, other *node) time.Duration {
	if other == n || !other.hasVIP() || !w.hearEachOther(n, other) {
		return 0
	}
	return w.now - max(w.checker.arpFailedAt[n.index][other.index], other.vipSince, n.pausedUntil, other.pausedUntil)
}

// checkClaim checks that nothing answered for the VIP when a node took it. A grant is
// exempt, since the node that grants may itself be one of two holders.
func (w *World) checkClaim(n *node) {
	for _, other := range w.nodes {
		answering := min(w.overlap(n, other), w.now-w.checker.detectFailedAt[n.index][other.index])
		if !n.granted && !n.machine.State().Holding && w.canDetect(n, other) && answering > w.setup.FailoverTime/2+10*time.Millisecond {
			w.violate("%s took the VIP while %s answered for it", n.name, other.name)
		}
	}
}

func (w *World) checkOverlap() {
	holders := 0
	for i, a := range w.nodes {
		if !a.hasVIP() {
			continue
		}
		if holders++; holders > 1 {
			w.checker.twoHolders = w.now
		}
		if holders > 2 {
			w.checker.threeHolders = w.now
		}
		for _, b := range w.nodes[i+1:] {
			both := min(w.overlap(a, b), w.now-a.vipSince)
			if both <= healLimit {
				continue
			}
			limit, quickLimit := noGossipHealLimit, healLimit
			if !w.probesWork() {
				limit = tcpHealLimit
			}
			if w.setup.Ask == election.AskByBoth && w.setup.ProbeHandling != (election.ProbeHandling{}) {
				limit, quickLimit = noProbesHealLimit, 2*healLimit
			}
			acting := w.now - max(a.stalledUntil, b.stalledUntil)
			gossiping := min(acting, w.now-w.checker.gossipFailedAt[a.index][b.index], w.now-w.checker.threeHolders)
			if min(both, acting) > limit || w.workTogether(a, b) && gossiping > quickLimit {
				w.violate("%s and %s have both had the VIP for %v", a.name, b.name, both)
			}
		}
	}
}

type lastSecond []time.Duration

// add records a frame, and returns the number of frames in the last second.
func (times *lastSecond) add(now time.Duration) int {
	*times = append(*times, now)
	for now-(*times)[0] >= time.Second {
		*times = (*times)[1:]
	}
	return len(*times)
}

func (w *World) checkBudget(n *node) {
	w.countAtPort(n)
	if sent := w.checker.frames[n.index].add(w.now); sent > arpFramesLimit {
		w.violate("%s sent %d ARP frames in a second", n.name, sent)
	}
}

func (w *World) countAtPort(n *node) {
	w.checker.portPeak = max(w.checker.portPeak, w.checker.portFrames[n.index].add(w.now))
}

func (w *World) endFaults() {
	w.apply(Step{Verb: "heal"})
	w.waitForStalls()
	for _, n := range w.nodes {
		if n.machine == nil {
			w.apply(Step{Verb: "start", Node: n.index})
		}
	}
}

// checkRecovery ends every fault, and then expects one stable holder that the client knows.
func (w *World) checkRecovery() {
	w.endFaults()
	limit := recoveryLimit
	if w.setup.ProbeHandling != (election.ProbeHandling{}) {
		limit *= 2 // the only node that the network does not block may be delaying its claim
	}
	w.run(limit)
	holders, since := w.holders(), w.now
	if len(holders) != 1 {
		w.violate("%d holders, %v after the faults ended", len(holders), limit)
		return
	}
	holder := holders[0]
	w.run(recoveryWatch)
	if len(w.holders()) != 1 || !holder.hasVIP() || holder.vipSince > since {
		w.violate("the VIP left %s with no fault", holder.name)
	}
	for _, known := range w.neighbor {
		if known != holder {
			w.violate("the client does not know that %s has the VIP", holder.name)
		}
	}
	for _, n := range w.nodes {
		if n.machine != nil && n.machine.State().Holder != holder.address {
			w.violate("%s does not know that %s has the VIP", n.name, holder.name)
		}
	}
}
