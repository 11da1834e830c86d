package simulator

import (
	"errors"
	"net/netip"
	"time"

	"github.com/cpvip/cpvip/cluster/internal/election"
	"github.com/cpvip/cpvip/internal/netif"
)

// node is a host: a kernel that answers for its addresses, and perhaps a daemon.
type node struct {
	world   *World
	index   int
	name    string
	address netip.Addr
	mac     election.MAC

	off, carrier bool
	// The kernel has had the VIPs since vipSince, and drops them at vipUntil.
	vipSince, vipUntil time.Duration
	// addFails makes adding the address fail.
	addFails bool
	// arpFails makes sending ARP fail, and losesARP loses it without a word.
	arpFails, losesARP bool
	drained            bool
	// indirect means that it has no route to the VIPs, and so reaches them only by ARP.
	indirect bool
	// A detached host is off the LAN with its carrier up. A host that cannot send or receive IP still does ARP.
	detached, cannotSendIP, cannotReceiveIP bool
	// These are the services for which it has no backend, drops every new connection, or
	// drops only its peers' connections.
	noBackend, firewalled, filtered election.ServiceSet
	// While a daemon is stalled, its kernel runs and queues its input. On a paused host nothing runs.
	stalledUntil, pausedUntil time.Duration
	// lostTime is how much of the pauses the host's clock did not count.
	lostTime time.Duration

	machine *election.Machine
	boot    uint64
	// clientAt is when the client last connected to this run of the daemon.
	clientAt time.Duration
	// missed has the services whose latest VIP check failed. clientOnly means that the
	// client has connected to one of those.
	missed     election.ServiceSet
	clientOnly bool
	// published is what the daemon tells its peers about itself.
	published election.Node
	stopping  bool
	inbox     []delivery
	// linkChanged and viewChanged wait for the daemon's next turn.
	linkChanged, viewChanged bool
	contact                  [maxNodes]time.Duration
	seen                     [maxNodes]election.Node
	granted                  bool
	route                    route
}

var errRefused = errors.New("the kernel refused")

func (n *node) clock() time.Duration { return n.world.now - n.lostTime }
func (n *node) hasVIP() bool         { return n.world.now < n.vipUntil }
func (n *node) onNetwork() bool {
	return !n.off && n.carrier && !n.detached && n.world.now >= n.pausedUntil
}
func (n *node) hasIP() bool { return n.onNetwork() && !n.cannotSendIP && !n.cannotReceiveIP }

// hasClient means that a connection is open. The client's host answers nothing else.
func (n *node) hasClient() bool { return n.hasVIP() && n.clientAt >= n.vipSince }

func (n *node) running() bool {
	return n.machine != nil && n.world.now >= max(n.stalledUntil, n.pausedUntil)
}

func (n *node) start() {
	w := n.world
	n.off, n.stopping, n.inbox, n.stalledUntil = false, false, nil, 0
	w.checker.frames[n.index], w.checker.portFrames[n.index] = nil, nil // a daemon cannot know what the last one sent
	n.boot, n.clientAt = uint64(w.now/time.Microsecond)<<20|(1+w.random.Uint64N(1<<20-1)), -forever
	n.machine = election.New(election.Config{VIPs: w.vips, Boot: n.boot, Random: w.random.Uint64, Routing: w.setup.Routing, Settings: w.setup.Settings})
	n.machine.SetServices(n.clock(), w.services)
	for i, peer := range w.nodes {
		n.contact[i], n.seen[i] = -forever, election.Node{Address: peer.address, Name: peer.name}
	}
	n.linkChanged, n.viewChanged = true, true
	n.publish()
	n.seen[n.index] = n.published
}

func (n *node) publish() {
	state := n.machine.State()
	n.published = election.Node{
		Address: n.address, Name: n.name, Alive: true, Eligible: n.carrier, Checks: true, Boot: n.boot, Drained: n.drained,
		NoBackend: n.noBackend, Unreachable: state.UnreachableServices, Faulty: state.Fault != "" || state.RouteFaulty, Unsteady: state.Unsteady, ProbeHandling: state.Found,
	}
}

func (n *node) refreshView() {
	if !n.running() {
		return
	}
	w := n.world
	for i, peer := range w.nodes {
		seen := n.seen[i]
		if peer == n || peer.running() && w.gossips(n, peer) && w.gossips(peer, n) {
			n.contact[i], seen = w.now, peer.published
		}
		if w.setup.IgnoreBackends && (!n.hasVIP() || n.noBackend.IsZero()) {
			seen.NoBackend = election.ServiceSet{}
		}
		if seen.Alive = w.now-n.contact[i] < memberTimeout; seen != n.seen[i] {
			n.seen[i], n.viewChanged = seen, true
		}
	}
}

func (n *node) nextTurn() time.Duration {
	if n.machine == nil {
		return forever
	}
	at := min(n.machine.Deadline(), forever) + n.lostTime
	if n.linkChanged || n.viewChanged || len(n.inbox) > 0 {
		at = n.world.now
	}
	return max(at, n.stalledUntil, n.pausedUntil)
}

// turn is one pass of the daemon's loop.
func (n *node) turn() {
	m, w := n.machine, n.world
	if n.viewChanged {
		view := election.View{Self: n.address, Nodes: append([]election.Node(nil), n.seen[:len(w.nodes)]...)}
		for _, peer := range view.Nodes {
			view.Partial = view.Partial || !peer.Alive
		}
		n.viewChanged = false
		m.SetView(n.clock(), view)
		n.act()
	}
	if n.linkChanged {
		n.linkChanged = false
		m.SetLink(n.clock(), n.link())
		n.act()
	}
	for _, input := range n.inbox {
		switch input.kind {
		case gossip:
			n.granted = input.message.Kind == election.Grant
			m.Receive(n.clock(), input.message)
		case frame:
			m.Observe(n.clock(), input.sighting)
		case result:
			input.report(m)
		}
		n.act()
		n.granted = false
	}
	n.inbox = n.inbox[:0]
	for m.Tick(n.clock()); n.act(); {
		m.Tick(n.clock())
	}
	if m.State().Stopped {
		n.machine = nil
	}
}

func (n *node) link() election.Link {
	link := election.Link{Up: n.carrier, Indirect: n.indirect}
	if n.world.routed() {
		link.Indirect, link.CannotAnnounce = true, n.addFails || n.route.down && n.world.setup.Routing == election.AllRoute
	}
	for range n.world.vips {
		link.MACs = append(link.MACs, n.mac)
	}
	if n.hasVIP() {
		link.Leased = len(n.world.vips)
	}
	return link
}

// act performs the machine's actions, and reports whether there were any.
func (n *node) act() (acted bool) {
	w := n.world
	for action, ok := n.machine.Next(); ok; action, ok = n.machine.Next() {
		acted = true
		switch action.Op {
		case election.Hold:
			n.machine.Held(n.clock(), n.hold())
		case election.Release:
			if !w.routed() {
				w.checkRelease(n)
				n.vipUntil = 0
			}
			n.machine.Released(n.clock(), nil)
		case election.Route:
			n.announce(action)
		case election.Probe:
			n.sendARP(action, election.Probed)
		case election.Announce, election.AnnounceReply:
			n.sendARP(action, election.Claimed)
		case election.Connect, election.ConnectAllPorts:
			w.connect(n, action)
		case election.Check:
			w.check(n, action)
		case election.Retest:
			w.retest(n, action)
		case election.CheckConnectivity:
			w.checkConnectivity(n)
		case election.Ping, election.PingAllPorts, election.PingClients:
			w.ping(n, action)
		case election.ProbeHost, election.ProbeClient:
			w.probeHost(n, action)
		case election.HostDied:
			w.checkDeath(n, w.nodeAt(action.To))
		case election.Send:
			w.send(n, action.To, action.Message)
		case election.Log, election.HandoverFailed:
			w.logf("%s: %s", n.name, action.Text)
		case election.Evict, election.Wake:
		}
	}
	return acted
}

func (n *node) sendARP(action election.Action, kind election.SightingKind) {
	if n.arpFails {
		n.machine.SendFailed(n.clock(), action.Op, errRefused)
		return
	}
	n.world.broadcast(n, election.Sighting{Kind: kind, VIP: action.VIP, MAC: n.mac})
}

func (n *node) hold() error {
	w := n.world
	if n.addFails {
		return errRefused
	}
	if !n.hasVIP() {
		if !w.routed() {
			w.checkClaim(n)
			w.noteClaim(n)
		}
		n.vipSince, n.missed, n.clientOnly = w.now, election.ServiceSet{}, false
	}
	n.vipUntil = w.now + netif.LeaseTime + w.between(0, 250*time.Millisecond)
	return nil
}
