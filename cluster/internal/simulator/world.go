// Package simulator runs real election machines on a simulated LAN with a simulated
// clock, so that a history of faults replays in a millisecond.
package simulator

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/cpvip/cpvip/cluster/internal/election"
)

const (
	maxNodes = 7
	forever  = time.Duration(math.MaxInt64 / 4)
	// Membership notices a silent node after memberTimeout, and is updated every tickInterval.
	memberTimeout = 3 * time.Second
	tickInterval  = 250 * time.Millisecond
)

// Clients says how often the client connects.
type Clients string

// The kinds of client.
const (
	Busy Clients = "busy"
	// Sparse is a watch on the first path: it connects after each move, and then every sparseInterval.
	Sparse Clients = "sparse"
	None   Clients = "none"
)

const sparseInterval = 10 * time.Second

// Setup describes the cluster of a history.
type Setup struct {
	// Each of the services is on every VIP.
	Nodes, VIPs, Services int
	election.Settings
	// Routing puts routers in place of the LAN; see routers.go.
	Routing       election.Routing
	ProbeHandling election.ProbeHandling
	Clients       Clients
	// IgnoreAnswers hides every answer from standbys, to test that the rules catch it.
	IgnoreAnswers bool
	// IgnoreBackends hides the backends from every node except a holder that lacks one, for the same purpose.
	IgnoreBackends bool
}

// World is a LAN of nodes and one client.
type World struct {
	setup    Setup
	random   *rand.Rand
	now      time.Duration
	nodes    []*node
	vips     []netip.Addr
	services election.Services
	queue    queue
	faults   faults
	// neighbor is the node that the client believes has each VIP.
	neighbor []*node
	// lastAnnouncer is the node whose announcement the network saw last.
	lastAnnouncer *node
	nextTick      time.Duration
	checker       checker
	// Transcript, if set, is given every event that a machine logs.
	Transcript func(line string)
}

// New returns a world in which every host is up and no daemon has started.
func New(setup Setup, seed uint64) *World {
	w := &World{setup: setup, random: rand.New(rand.NewPCG(seed, 0)), neighbor: make([]*node, setup.VIPs)}
	for i := range setup.VIPs {
		w.vips = append(w.vips, netip.AddrFrom4([4]byte{192, 0, 2, byte(100 + i)}))
	}
	w.services.Digest = 1
	for service := range setup.Services {
		w.services.Names = append(w.services.Names, serviceNames[service])
		for vip := range setup.VIPs {
			w.services.Paths = append(w.services.Paths, election.Path{Service: service, VIP: vip})
		}
	}
	for i, mac := range w.random.Perm(setup.Nodes) {
		w.nodes = append(w.nodes, &node{
			world: w, index: i, name: nodeName(i), carrier: true,
			address: netip.AddrFrom4([4]byte{192, 0, 2, byte(11 + i)}),
			mac:     election.MAC{2, 0, 0, 0, 0, byte(1 + mac)},
		})
	}
	return w
}

var serviceNames = []string{"api", "web"}

func nodeName(index int) string { return string(rune('a' + index)) }

// run advances the clock, checking the rules after every step.
func (w *World) run(span time.Duration) {
	for end := w.now + span; w.checker.violation == nil; {
		next, due := min(w.nextTick, w.queue.earliest()), (*node)(nil)
		for _, n := range w.nodes {
			if at := n.nextTurn(); at < next {
				next, due = at, n
			}
		}
		if next > end {
			w.now = end
			return
		}
		w.now = max(w.now, next)
		switch {
		case due != nil:
			due.turn()
		case next == w.nextTick:
			w.tick()
		default:
			w.deliver(w.queue.pop())
		}
		if w.routed() {
			w.converge()
		} else {
			w.checkOverlap()
		}
	}
}

// tick simulates memberlist and the client.
func (w *World) tick() {
	w.nextTick = w.now + tickInterval
	for _, n := range w.nodes {
		if n.running() {
			n.publish()
		}
	}
	for _, n := range w.nodes {
		n.refreshView()
	}
	for i, path := range w.services.Paths {
		n := w.neighbor[path.VIP]
		if w.setup.Clients == None || n == nil || !n.hasVIP() || !n.running() || !n.hasIP() || n.firewalled.Has(path.Service) ||
			w.setup.Clients == Sparse && (i > 0 || n.clientAt >= n.vipSince && w.now-n.clientAt < sparseInterval) {
			continue
		}
		n.clientAt, n.clientOnly = w.now, n.clientOnly || n.missed.Has(path.Service)
		n.machine.Arrive(election.Arrival{At: n.clock(), Path: i})
	}
}

func (w *World) holders() []*node {
	var found []*node
	for _, n := range w.nodes {
		if n.hasVIP() {
			found = append(found, n)
		}
	}
	return found
}

func (w *World) logf(format string, args ...any) {
	if w.Transcript != nil {
		w.Transcript(fmt.Sprintf("%7.3fs  ", w.now.Seconds()) + fmt.Sprintf(format, args...))
	}
}
