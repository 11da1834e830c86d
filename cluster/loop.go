package cluster

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/cluster/election"
	"github.com/cpvip/cpvip/internal/cluster/gossip"
	"github.com/cpvip/cpvip/internal/nudge"
)

const inputBacklog = 256

var errStopped = errors.New("this node is not taking part in the election")

// electionLoop feeds the state machine and does what it says. Other goroutines
// use only its channels, staleView and state.
type electionLoop struct {
	node      *Node
	inputs    chan func()
	recheck   nudge.Signal
	ended     chan struct{}
	staleView atomic.Bool

	machine  *election.Machine
	now      election.Time
	settings *Settings
	link     *election.Link
	// gossiped stays set while gossip moves to a new address, which is no reason to let go.
	gossiped bool
	// peers are sent the heartbeats, members or not.
	peers []netip.Addr
	// generation and remoteClients are the Seat's counts: the latest, and that from before this tenure.
	generation, remoteClients uint64
	stopWaking                context.CancelFunc
	// handoverDone hears how the handover that was asked for ended.
	handoverDone chan<- error

	mu     sync.Mutex
	latest election.State
}

func (l *electionLoop) init(n *Node) {
	l.node, l.inputs, l.recheck, l.ended = n, make(chan func(), inputBacklog), nudge.New(), make(chan struct{})
	l.stopWaking = func() {}
	l.machine = election.New(election.Config{VIPs: n.options.VIPs, Boot: n.boot, Random: rand.Uint64, Settings: n.options.forElection()})
}

// clock counts a suspend too, so that a resumed host knows that it was away.
func clock() election.Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now)
	return election.Time(now.Nano())
}

func (l *electionLoop) run(ctx context.Context, stop <-chan struct{}) {
	defer close(l.ended)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for !l.state().Stopped {
		var input func()
		select {
		case <-stop:
			stop, input = nil, func() { l.machine.Stop(l.now) }
		case input = <-l.inputs:
		case <-l.node.options.Seat.Changed():
		case <-l.recheck:
		case <-timer.C:
		}
		l.turn(ctx, input)
		timer.Reset(l.machine.Deadline() - clock())
	}
}

// turn reads the clock before the sockets, so that whatever had arrived by the
// time that Tick is told has been reported.
func (l *electionLoop) turn(ctx context.Context, input func()) {
	l.now = clock()
	l.reportSurroundings()
	l.perform(ctx)
	for waiting := len(l.inputs); input != nil || waiting > 0; input = nil {
		if input == nil {
			input, waiting = <-l.inputs, waiting-1
		}
		input()
		l.perform(ctx)
	}
	l.reportClients()
	for _, sighting := range l.node.options.Seat.Sightings() {
		l.reportSighting(sighting)
		l.perform(ctx)
	}
	for l.machine.Tick(l.now); l.perform(ctx); {
		l.machine.Tick(l.now)
	}
	l.share()
}

func (l *electionLoop) reportSurroundings() {
	n := l.node
	if settings := n.settings.Load(); settings != l.settings {
		l.settings = settings
		l.machine.Configure(l.now, settings.forElection())
		l.staleView.Store(true)
	}
	if l.staleView.Swap(false) {
		l.machine.SetView(l.now, l.view())
	}
	l.gossiped = l.gossiped || n.session.Load() != nil
	seen := n.options.Seat.Link()
	link := election.Link{Up: seen.Up && len(seen.MACs) == len(n.options.VIPs) && l.gossiped, Leased: seen.Leased, Foreign: seen.Foreign}
	for _, mac := range seen.MACs {
		link.MACs = append(link.MACs, toMAC(mac))
	}
	if !reflect.DeepEqual(&link, l.link) {
		l.link = &link
		l.machine.SetLink(l.now, link)
		n.publish(func(meta *gossip.Meta) { meta.Eligible = link.Up && !link.Foreign })
		n.upkeep.Raise()
	}
}

func (l *electionLoop) view() election.View {
	self, entries := l.node.roster.list()
	view := election.View{Self: self, Partial: len(l.settings.Peers) == 0}
	l.peers = nil
	for _, e := range entries {
		view.Partial = view.Partial || !e.alive
		if !e.address.IsValid() {
			continue
		}
		view.Nodes = append(view.Nodes, election.Node{
			Address: e.address, Name: e.meta.Name, Alive: e.alive, Drained: l.node.drains.has(e.address),
			Eligible: e.meta.Eligible, Serving: e.meta.Serving, Faulty: e.meta.Faulty,
		})
		if e.address != self {
			l.peers = append(l.peers, e.address)
		}
	}
	return view
}

func (l *electionLoop) reportClients() {
	generation, remote := l.node.options.Seat.ClientCounts()
	if !l.machine.State().Holding {
		l.remoteClients = remote
		return
	}
	if remote != l.remoteClients {
		l.machine.Served()
	}
	if generation != l.generation {
		l.generation = generation
		l.node.clients.changed.Raise()
	}
}

func (l *electionLoop) reportSighting(seen Sighting) {
	sighting := election.Sighting{Kind: election.Claimed, VIP: slices.Index(l.node.options.VIPs, seen.Address), MAC: toMAC(seen.MAC)}
	if seen.Probe {
		sighting.Kind = election.Probed
	} else if seen.Answer {
		sighting.Kind = election.Answered
	}
	if sighting.VIP >= 0 {
		l.machine.Sight(l.now, sighting)
	}
}

func toMAC(address net.HardwareAddr) (mac election.MAC) {
	copy(mac[:], address)
	return mac
}

// share lets the rest of the node, and of the cluster, see the machine's state.
func (l *electionLoop) share() {
	state := l.machine.State()
	l.mu.Lock()
	before := l.latest
	l.latest = state
	l.mu.Unlock()
	l.node.publish(func(meta *gossip.Meta) {
		meta.Holding, meta.Faulty = state.Holding, state.Fault != ""
		meta.ProxyARP, meta.ProbesDropped, meta.Unreachable = state.ProxyARP, state.ProbesDropped, state.Unreachable
		if l.link != nil && len(l.link.MACs) > 0 {
			meta.MAC = l.link.MACs[0]
		}
	})
	if state.Holder != before.Holder || state.InUse != before.InUse {
		l.node.upkeep.Raise()
		l.node.changed.Raise()
	}
}

func (l *electionLoop) state() election.State {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latest
}

// offer has the loop run input, unless too many are waiting.
func (l *electionLoop) offer(input func()) bool {
	select {
	case l.inputs <- input:
		return true
	default:
		return false
	}
}

// call has the loop run input, and waits for its result.
func (l *electionLoop) call(ctx context.Context, input func() error) error {
	result := make(chan error, 1)
	select {
	case l.inputs <- func() { result <- input() }:
	case <-ctx.Done():
	case <-l.ended:
	}
	return l.await(ctx, result)
}

func (l *electionLoop) await(ctx context.Context, result <-chan error) error {
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return errors.Join(errors.New("the election's loop has not answered"), ctx.Err())
	case <-l.ended:
		return errStopped
	}
}
