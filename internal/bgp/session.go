package bgp

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
)

const (
	// retryInterval follows a failure that may end by itself, and slowRetry one that needs an operator.
	retryInterval = time.Second
	slowRetry     = 5 * time.Second
	// backupDelay is longer than the holder needs to connect to a router that has come back.
	backupDelay = 2 * retryInterval
)

// session connects to one router again and again.
type session struct {
	speaker *Speaker
	router  Router
	stop    context.CancelCauseFunc
	running sync.WaitGroup
	// wake receives when the route or the settings have changed.
	wake async.Signal
	// saved is set once it has ended by errSuspended, if it was established.
	saved *SavedSession

	mu    sync.Mutex
	state State
}

func (s *session) end(cause error) {
	s.stop(cause)
	s.running.Wait()
}

func (s *session) snapshot() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

func (s *session) update(change func(*State)) {
	s.mu.Lock()
	change(&s.state)
	s.mu.Unlock()
	s.speaker.options.Changed()
}

// run starts with c, unless that is nil.
func (s *session) run(ctx context.Context, c *connection) {
	logger := s.speaker.options.Logger
	for ; ctx.Err() == nil; c = nil {
		var fault *diag.Finding
		if c == nil {
			if c, fault = establish(ctx, s.router, s.speaker.options.VIPs); c != nil {
				logger.Info(fmt.Sprintf("the BGP session with %s is established", s.router))
				s.noteEstablished(c)
			}
		}
		if c != nil {
			if err := s.serve(ctx, c); err != nil {
				logger.Warn(fmt.Sprintf("the BGP session with %s ended: %v", s.router, err))
				fault = new(diag.BGPSessionDown.New("the BGP session with %s ended: %v", s.router, err))
			}
		}
		if ctx.Err() != nil {
			return
		}
		pause := retryInterval
		if s.noteFault(*fault) {
			pause = slowRetry
		}
		async.Sleep(ctx, pause-rand.N(pause/4))
	}
}

func (s *session) noteEstablished(c *connection) {
	s.update(func(state *State) {
		*state = State{Router: s.router, Tried: true, Established: true, Since: c.Since, Drops: state.Drops, Carries: c.carried(s.speaker.options.VIPs)}
	})
}

// noteFault reports whether the fault will last until someone acts.
func (s *session) noteFault(fault diag.Finding) (lasting bool) {
	s.update(func(state *State) {
		if state.Established {
			*state = State{Router: s.router, Since: time.Now(), Drops: state.Drops + 1}
		}
		// After a wrong AS, a router closes new connections for a while without saying why.
		if state.Fault == nil || state.Fault.Code != diag.BGPWrongAS.Code || fault.Code != diag.BGPSessionDown.Code {
			state.Fault = &fault
		}
		state.Tried = true
	})
	return fault.Code == diag.BGPWrongAS.Code || fault.Code == diag.BGPSessionTaken.Code
}

// serve keeps an established session until it fails, or returns nil when ctx ends.
func (s *session) serve(ctx context.Context, c *connection) error {
	background, stopBackground := context.WithCancel(context.Background())
	var parts sync.WaitGroup
	failed, refresh := make(chan error, 2), async.NewSignal()
	parts.Go(func() { failed <- c.discardUpdates(background, refresh.Notify) })
	watch := s.watchByBFD(background, c, &parts, failed)

	err := s.advertise(ctx, c, failed, refresh)
	stopBackground()
	parts.Wait()
	if err == nil && errors.Is(context.Cause(ctx), errSuspended) {
		s.saved = s.suspend(c, watch)
		return nil
	}
	c.close(err)
	if watch != nil {
		watch.Close()
	}
	return err
}

// advertise does all the writing: it keeps the router's copy of the route current, and sends keepalives.
func (s *session) advertise(ctx context.Context, c *connection, failed <-chan error, refresh <-chan struct{}) error {
	var keepalives <-chan time.Time
	if c.HoldTime > 0 {
		ticker := time.NewTicker(c.HoldTime / 3)
		defer ticker.Stop()
		keepalives = ticker.C
	}
	settled := time.After(time.Until(c.Since.Add(backupDelay)))
	// The last program may have sent its last keepalive long ago.
	err := c.send(wire.NewBGPKeepAliveMessage())
	var sent Route
	var communities []config.Community
	for again := true; err == nil; {
		route, settings := *s.speaker.route.Load(), s.speaker.settings.Load()
		if route.Backup && time.Since(c.Since) < backupDelay {
			route = Route{}
		}
		if again || route != sent || !slices.Equal(communities, settings.Communities) {
			if err := c.update(s.router, s.speaker.options.VIPs, route, settings.Communities); err != nil {
				return err
			}
			sent, communities, again = route, settings.Communities, false
			s.update(func(state *State) { state.Announced = route.Announced })
		}
		select {
		case <-ctx.Done():
			return nil
		case err = <-failed:
		case <-keepalives:
			err = c.send(wire.NewBGPKeepAliveMessage())
		case <-refresh:
			again = true
		case <-settled:
		case <-s.wake:
		}
	}
	return err
}
