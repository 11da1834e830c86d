package cluster

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/cluster/internal/election"
	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/gossip"
)

const inputBacklog = 256

var errStopped = errors.New("this node is not taking part in the election")

// electionLoop gives the state machine its inputs (inputs.go) and performs its actions
// (actions.go). Other goroutines use only its channels, its atomics and the state method.
type electionLoop struct {
	node      *Node
	inputs    chan func()
	recheck   async.Signal
	ended     chan struct{}
	staleView atomic.Bool
	// assumed is set from AssumeProbesAnswered until latest shows it.
	assumed atomic.Bool

	machine  *election.Machine
	now      election.Time
	settings *Settings
	catalog  *catalog
	link     *election.Link
	// gossiped stays set while gossip moves to a new address, which is no reason to release the VIPs.
	gossiped bool
	// peers get the heartbeats, whether they are members or not.
	peers []netip.Addr
	// generation and remoteClients are the Seat's latest counts.
	generation, remoteClients uint64
	stopWaking                context.CancelFunc
	// resumed is the last program's state, until the machine has it.
	resumed *election.Saved
	// handoverDone receives the result of the requested handover.
	handoverDone chan<- error

	mu     sync.Mutex
	latest election.State
	// latestCatalog is the catalog that the sets in latest refer to.
	latestCatalog *catalog
}

func (l *electionLoop) init(n *Node) {
	l.node, l.inputs, l.recheck, l.ended = n, make(chan func(), inputBacklog), async.NewSignal(), make(chan struct{})
	l.stopWaking = func() {}
	l.latestCatalog = newCatalog(n.options.Services, n.options.VIPs)
	l.machine = election.New(election.Config{
		VIPs: n.options.VIPs, Boot: n.boot, Random: rand.Uint64,
		Routing: n.options.Routing.forElection(), Settings: n.options.forElection(n.options.Routing),
	})
}

// clock includes suspended time, so that a resumed host notices the pause.
func clock() election.Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now)
	return election.Time(now.Nano())
}

// run returns once stopping has ended and the machine has stopped, and reports whether it was only suspended.
func (l *electionLoop) run(ctx, stopping context.Context) (suspended bool) {
	stop := stopping.Done()
	defer close(l.ended)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for !l.state().Stopped {
		var input func()
		select {
		case <-stop:
			if errors.Is(context.Cause(stopping), ErrSuspend) {
				l.step(ctx, func() { l.machine.PrepareToSuspend(l.now) })
				return true
			}
			stop, input = nil, func() { l.machine.Stop(l.now) }
		case input = <-l.inputs:
		case <-l.node.options.Seat.Changed:
		case <-l.recheck:
		case <-timer.C:
		}
		l.step(ctx, input)
		timer.Reset(l.machine.Deadline() - clock())
	}
	return false
}

// step reads the clock before the sockets, so that every frame that had arrived by the
// time given to Tick has been reported.
func (l *electionLoop) step(ctx context.Context, input func()) {
	l.now = clock()
	l.reportChanges()
	if l.resumed != nil {
		l.machine.Resume(*l.resumed)
		l.resumed = nil
	}
	l.reportClients()
	l.perform(ctx)
	for waiting := len(l.inputs); input != nil || waiting > 0; input = nil {
		if input == nil {
			input, waiting = <-l.inputs, waiting-1
		}
		input()
		l.perform(ctx)
	}
	for _, sighting := range l.node.options.Seat.Sightings() {
		l.reportSighting(sighting)
		l.perform(ctx)
	}
	for l.machine.Tick(l.now); l.perform(ctx); {
		l.machine.Tick(l.now)
	}
	l.publishState()
}

// publishState shows the machine's state to the rest of the node, and to the other members.
func (l *electionLoop) publishState() {
	state := l.machine.State()
	l.mu.Lock()
	before := l.latest
	l.latest, l.latestCatalog = state, l.catalog
	l.mu.Unlock()
	l.node.members.Publish(func(meta *gossip.Meta) {
		meta.Holding, meta.Faulty, meta.Route = state.Holding, state.Fault != "" || state.RouteFaulty, l.describeRoute(state)
		meta.ProxyARP, meta.ProbesDropped, meta.Unreachable = state.Found.Answers, state.Found.Drops, state.HolderUnreachable
		meta.Unreached, meta.Unsteady = state.UnreachableServices, state.Unsteady
		if l.link != nil && len(l.link.MACs) > 0 {
			meta.MAC = l.link.MACs[0]
		}
	})
	if !state.Heard {
		l.node.routed.returned.Store(0)
	}
	if before.Alone && !state.Alone {
		l.node.clients.changed.Notify()
	}
	if state.Holder != before.Holder || state.InUse != before.InUse || state.ProbeHandling != before.ProbeHandling {
		l.node.members.Refresh()
		l.node.changed.Notify()
	}
}

func (l *electionLoop) state() election.State {
	state, _ := l.stateAndCatalog()
	return state
}

func (l *electionLoop) stateAndCatalog() (election.State, *catalog) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latest, l.latestCatalog
}

// invalidateView makes the loop give the machine a new view of the members.
func (l *electionLoop) invalidateView() {
	l.staleView.Store(true)
	l.recheck.Notify()
}

// enqueue has the loop run input, unless too many inputs are waiting.
func (l *electionLoop) enqueue(input func()) bool {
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
