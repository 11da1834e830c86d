// Package notify runs the operator's command when this node takes or releases the VIP.
package notify

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/internal/async"
)

// Event is the value of CPVIP_EVENT.
type Event string

// The events. They alternate.
const (
	Take    Event = "take"
	Release Event = "release"
)

const (
	// maxWaiting bounds the events that wait for a slow command while the VIP flaps.
	maxWaiting = 16
	// stopTime is how long the last commands may delay the daemon's exit. It fits in the unit's stop timeout.
	stopTime = 4 * time.Second
)

var errInterrupted = errors.New("interrupted")

// State is what a restart in place passes on. It is a format between releases.
type State struct {
	// Waiting has the events whose command has not started, oldest first.
	Waiting []Event
	// Owed means that the command was started for Take, and has not yet been run for the Release that follows.
	Owed bool
	// Failure is that of the command with these Words.
	Failure string
	Words   []string
}

// Runner runs one command at a time, in the order of the events. It is safe for concurrent use.
type Runner struct {
	logger *zap.Logger
	wake   async.Signal

	mu      sync.Mutex
	command Command
	state   State
	// moved is set once this run of the daemon has had an event. unchecked means that the command is new.
	running, moved, unchecked bool
}

// NewRunner returns a runner that goes on from a state, which is the zero value after an ordinary start.
func NewRunner(state State, logger *zap.Logger) *Runner {
	return &Runner{logger: logger, wake: async.NewSignal(), state: state}
}

// Configure sets the command for the events that have not started.
func (r *Runner) Configure(command Command) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(command.Words, r.state.Words) {
		r.state.Failure, r.state.Words, r.unchecked = "", command.Words, true
		r.wake.Notify()
	}
	r.command = command
}

// Notify adds an event. It never blocks.
func (r *Runner) Notify(event Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.moved = true; len(r.state.Waiting) >= maxWaiting {
		r.state.Waiting = r.state.Waiting[2:] // a pair, so that they still alternate
		r.logger.Warn("skipped notify for two events, since the VIP moves faster than the command runs")
	}
	r.state.Waiting = append(r.state.Waiting, event)
	r.wake.Notify()
}

// Settle runs the Release that a daemon which died still owed, unless the VIP has moved since.
func (r *Runner) Settle() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.moved {
		r.moved, r.state.Owed, r.state.Waiting = true, true, []Event{Release}
		r.wake.Notify()
	}
}

// State returns a copy of the state.
func (r *Runner) State() State {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := r.state
	state.Waiting = slices.Clone(state.Waiting)
	return state
}

// Idle reports whether no command runs or waits.
func (r *Runner) Idle() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.running && len(r.state.Waiting) == 0
}

// Run runs the commands until ctx ends, and then for a moment more. If the cause is suspend, it kills the
// command at once, and leaves its event and the others in State. It calls changed when State.Owed may have changed.
func (r *Runner) Run(ctx context.Context, suspend error, changed func()) error {
	commands, kill := context.WithCancelCause(context.WithoutCancel(ctx))
	defer kill(nil)
	defer context.AfterFunc(ctx, func() {
		if cause := context.Cause(ctx); errors.Is(cause, suspend) {
			kill(errInterrupted) // the VIP's lease is running out
		} else {
			time.AfterFunc(stopTime, func() { kill(cause) })
		}
	})()
	for commands.Err() == nil && !errors.Is(context.Cause(ctx), suspend) {
		stopping := ctx.Err() != nil
		if r.step(commands, changed) {
			continue
		}
		if stopping {
			break
		}
		select {
		case <-ctx.Done():
		case <-r.wake:
		}
	}
	return nil
}

// step handles the next event, or checks a new command, and reports whether there was anything to do.
func (r *Runner) step(ctx context.Context, changed func()) bool {
	r.mu.Lock()
	command, unchecked := r.command, r.unchecked
	var event Event
	if len(r.state.Waiting) > 0 {
		event, r.state.Waiting = r.state.Waiting[0], r.state.Waiting[1:]
	}
	r.running, r.unchecked = event != "", false
	r.state.Owed = r.state.Owed || event == Take && command.Words != nil
	r.mu.Unlock()
	if event == "" && !unchecked {
		return false
	}

	var err error
	switch {
	case command.Words == nil:
	case event == "":
		err = command.check(ctx)
	default:
		changed()
		err = command.run(ctx, event, r.logger)
	}

	r.mu.Lock()
	interrupted := err != nil && errors.Is(context.Cause(ctx), errInterrupted)
	r.running, r.state.Owed = false, r.state.Owed && (event != Release || interrupted)
	switch {
	case interrupted && event != "":
		r.state.Waiting = slices.Insert(r.state.Waiting, 0, event)
	case !slices.Equal(command.Words, r.command.Words):
	case err != nil:
		r.state.Failure = err.Error()
	case event != "":
		r.state.Failure = ""
	}
	r.mu.Unlock()
	changed()
	return true
}
