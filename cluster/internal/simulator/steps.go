package simulator

import (
	"net/netip"
	"strings"
	"time"

	"github.com/cpvip/cpvip/cluster/internal/election"
)

// Step is one line of a history.
type Step struct {
	Verb        string
	Node, Other int
	Duration    time.Duration
	Percent     int
	Service     int
}

// verb is what a step does, and which arguments follow it: n for Node, o for
// Other, s for Duration, p for Percent, v for Service.
type verb struct {
	arguments string
	do        func(w *World, n *node, step Step)
}

var verbs = map[string]verb{
	"wait": {"s", func(w *World, _ *node, s Step) { w.run(s.Duration) }},
	"show": {"", func(w *World, _ *node, _ Step) { w.show() }},

	// The daemon starts, is told to stop, is killed, or is not scheduled for a while.
	"start": {"n", func(_ *World, n *node, _ Step) {
		if n.machine == nil {
			n.start()
		}
	}},
	"stop": {"n", func(_ *World, n *node, _ Step) {
		n.command(func() {
			n.stopping = true
			n.machine.Stop(n.clock())
		})
	}},
	"crash":    {"n", func(_ *World, n *node, _ Step) { n.machine = nil }},
	"stall":    {"ns", func(w *World, n *node, s Step) { n.stalledUntil = max(n.stalledUntil, w.now+s.Duration) }},
	"handover": {"no", func(w *World, n *node, s Step) { n.handOver(w.nodes[s.Other].address) }},

	// The holder's own server takes a service's clients. This must come before the first start.
	"local": {"v", func(w *World, _ *node, s Step) {
		for i, path := range w.services.Paths {
			w.services.Paths[i].Local = path.Local || path.Service == s.Service
		}
	}},

	// The daemon has different services for a while.
	"reload": {"ns", func(w *World, n *node, s Step) {
		other := w.services
		other.Digest++
		n.command(func() { n.machine.SetServices(n.clock(), other) })
		w.run(s.Duration)
		if n.machine != nil {
			w.queueResult(n, 0, func(m *election.Machine) { m.SetServices(n.clock(), w.services) })
		}
	}},

	// The host loses power, or is paused with a clock that counts the pause or does not. It loses its
	// carrier or the address, fails to add the address or to send ARP, or is drained.
	"power-off":  {"n", func(_ *World, n *node, _ Step) { n.off, n.machine, n.vipUntil = true, nil, 0 }},
	"pause":      {"ns", func(_ *World, n *node, s Step) { n.pause(s.Duration) }},
	"suspend":    {"ns", func(_ *World, n *node, s Step) { n.lostTime += n.pause(s.Duration) }},
	"unplug":     {"n", func(_ *World, n *node, _ Step) { n.carrier, n.linkChanged = false, true }},
	"delete-vip": {"n", func(_ *World, n *node, _ Step) { n.vipUntil, n.linkChanged = 0, true }},
	"fail-add":   {"n", func(_ *World, n *node, _ Step) { n.addFails = true }},
	"fail-arp":   {"n", func(_ *World, n *node, _ Step) { n.arpFails = true }},
	"drain":      {"n", func(_ *World, n *node, _ Step) { n.drained = true }},

	// The node has no route to the VIP, or every ARP frame to and from it is lost.
	"no-route": {"n", func(_ *World, n *node, _ Step) { n.indirect, n.linkChanged = true, true }},
	"drop-arp": {"n", func(_ *World, n *node, _ Step) { n.losesARP = true }},

	// The node loses a service's backends, or gets all backends back. Its firewall drops all new
	// connections to a service, drops only its peers' connections, or is opened.
	"lose-backends":    {"nv", func(_ *World, n *node, s Step) { n.noBackend.Add(s.Service) }},
	"restore-backends": {"n", func(_ *World, n *node, _ Step) { n.noBackend = election.ServiceSet{} }},
	"firewall":         {"nv", func(_ *World, n *node, s Step) { n.firewalled.Add(s.Service) }},
	"firewall-peers":   {"nv", func(_ *World, n *node, s Step) { n.filtered.Add(s.Service) }},
	"open-firewall": {"n", func(_ *World, n *node, _ Step) {
		n.firewalled, n.filtered = election.ServiceSet{}, election.ServiceSet{}
	}},

	// The host is off the LAN without noticing, also for the client. Or ARP works, and it
	// cannot send or cannot receive IP.
	"detach":      {"n", func(_ *World, n *node, _ Step) { n.detached = true }},
	"attach":      {"n", func(_ *World, n *node, _ Step) { n.detached = false }},
	"drop-ip-out": {"n", func(_ *World, n *node, _ Step) { n.cannotSendIP = true }},
	"drop-ip-in":  {"n", func(_ *World, n *node, _ Step) { n.cannotReceiveIP = true }},

	// All frames, only IP or only gossip are dropped, in one direction or between a node and all others.
	"cut":            {"no", func(w *World, n *node, s Step) { w.faults.cut[n.index][s.Other] = true }},
	"block-ip":       {"no", func(w *World, n *node, s Step) { w.faults.blocked[n.index][s.Other] = true }},
	"block-gossip":   {"no", func(w *World, n *node, s Step) { w.faults.gossipBlocked[n.index][s.Other] = true }},
	"drop-inbound":   {"n", func(w *World, n *node, _ Step) { dropLinks(&w.faults.cut, n, false) }},
	"isolate":        {"n", func(w *World, n *node, _ Step) { dropLinks(&w.faults.cut, n, true) }},
	"isolate-gossip": {"n", func(w *World, n *node, _ Step) { dropLinks(&w.faults.gossipBlocked, n, true) }},
	// partition separates the nodes up to the named one from the rest.
	"partition":    {"n", func(w *World, n *node, _ Step) { w.partition(n.index) }},
	"lossy-gossip": {"p", func(w *World, _ *node, s Step) { w.faults.gossipLoss = float64(s.Percent) / 100 }},
	"lossy-arp":    {"p", func(w *World, _ *node, s Step) { w.faults.arpLoss = float64(s.Percent) / 100 }},
	"replay": {"", func(w *World, _ *node, _ Step) {
		for _, old := range w.faults.past {
			w.replay(old)
		}
	}},
	"heal": {"", func(w *World, _ *node, _ Step) { w.heal() }},
}

func (w *World) apply(step Step) {
	w.noteFaults()
	if step.Verb != "wait" && step.Verb != "show" {
		w.logf("(%s)", step)
		w.noteChange(step)
	}
	verbs[step.Verb].do(w, w.nodes[step.Node], step)
}

// Play runs a history, and returns the first rule that it breaks.
func (w *World) Play(steps []Step) error {
	for _, step := range steps {
		w.apply(step)
	}
	return w.checker.violation
}

// Settle leaves the faults as they are, and returns an error unless a node that
// could serve comes to hold the VIP, and keeps it.
func (w *World) Settle() (Settlement, error) {
	settlement := w.checkSettlement()
	return settlement, w.checker.violation
}

// Recover ends every fault, and returns an error unless one holder follows.
func (w *World) Recover() error {
	w.checkRecovery()
	return w.checker.violation
}

func dropLinks(links *[maxNodes][maxNodes]bool, n *node, bothWays bool) {
	for other := range maxNodes {
		links[other][n.index] = true
		links[n.index][other] = links[n.index][other] || bothWays
	}
}

func (w *World) partition(last int) {
	for a := range last + 1 {
		for b := last + 1; b < maxNodes; b++ {
			w.faults.cut[a][b], w.faults.cut[b][a] = true, true
		}
	}
}

func (w *World) heal() {
	w.faults = faults{past: w.faults.past}
	for _, n := range w.nodes {
		n.linkChanged = n.linkChanged || !n.carrier
		n.carrier, n.addFails, n.arpFails, n.drained = true, false, false, false
		n.detached, n.cannotSendIP, n.cannotReceiveIP, n.losesARP = false, false, false, false
		n.noBackend, n.firewalled, n.filtered = election.ServiceSet{}, election.ServiceSet{}, election.ServiceSet{}
	}
}

func (w *World) show() {
	names := []string{}
	for _, n := range w.holders() {
		names = append(names, n.name)
	}
	known := "nobody"
	if w.neighbor[0] != nil {
		known = w.neighbor[0].name
	}
	w.logf("the VIP is on [%s], and the client sends to %s", strings.Join(names, " "), known)
}

// pause returns by how much it extended the host's pause.
func (n *node) pause(span time.Duration) time.Duration {
	now := n.world.now
	added := max(0, now+span-max(n.pausedUntil, now))
	if n.hasVIP() {
		n.vipUntil += added
	}
	n.pausedUntil = max(n.pausedUntil, now) + added
	return added
}

// command runs an operator's command if the daemon is running.
func (n *node) command(order func()) {
	if n.running() {
		n.turn()
	}
	if n.running() {
		order()
		n.act()
		n.turn()
	}
}

func (n *node) handOver(to netip.Addr) {
	n.command(func() {
		if err := n.machine.Handover(n.clock(), n.machine.State().Ticket, to); err != nil {
			n.world.logf("%s: %v", n.name, err)
		}
	})
}
