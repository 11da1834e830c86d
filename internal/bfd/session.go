// Package bfd runs one BFD session with a router, so that each notices within a fraction of a second
// that the other has gone. The packets are GoBGP's. It has neither authentication nor echo.
package bfd

import (
	"context"
	"errors"
	"math"
	"net/netip"
	"sync/atomic"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bfd"

	"github.com/cpvip/cpvip/internal/async"
)

// lastLook is how long a session reads before it ends, since this process may have stalled while packets arrived.
const lastLook = 5 * time.Millisecond

// settleTime is for FRR, which replaces its BFD session just after BGP has come up. It takes that for a failure if BFD was up already.
const settleTime = time.Second

// ErrFailed means that a session was up, and is no longer.
var ErrFailed = errors.New("BFD found that the path has failed")

// Options describe a session.
type Options struct {
	Local, Remote netip.Addr
	// Multihop is for a router that is not on one of this host's links (RFC 5883).
	Multihop bool
	// Interval is asked at every packet, so it may change.
	Interval func() time.Duration
	// Changed is called when Up has changed.
	Changed func()
}

// Session is one session. Only Up may be called while Run runs.
type Session struct {
	options Options
	machine machine
	sockets sockets
	up      atomic.Bool
}

// Open starts a new session, or goes on with one that was suspended.
func Open(options Options, saved *Saved) (*Session, error) {
	s := &Session{options: options, machine: newMachine(options.Interval())}
	if saved != nil {
		s.machine.Saved, s.machine.heard = *saved, time.Now()
		// The last program may have been in a poll sequence.
		s.machine.polling, s.machine.before = s.machine.up(), saved.Interval
	}
	s.up.Store(s.machine.up())
	var err error
	if s.sockets, s.machine.SourcePort, err = openSockets(options, s.machine.SourcePort); err != nil {
		return nil, err
	}
	return s, nil
}

// Up reports whether both ends hear each other.
func (s *Session) Up() bool { return s.up.Load() }

// Run returns ErrFailed, or nil once ctx has ended. Call Close or Suspend afterwards.
func (s *Session) Run(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = s.sockets.in.Close() })()
	m := &s.machine
	if !m.up() {
		async.Sleep(ctx, settleTime)
	}
	for failed := false; ctx.Err() == nil; {
		m.wanted = s.options.Interval()
		m.followInterval()
		if now := time.Now(); !now.Before(m.nextSend()) {
			s.sockets.send(m.packet(now, false))
		}
		if s.up.Swap(m.up()) != m.up() {
			s.options.Changed()
		}
		if failed {
			return ErrFailed
		}
		failed = s.step()
	}
	return nil
}

// step waits for one packet or one timer.
func (s *Session) step() (failed bool) {
	m := &s.machine
	until, expiry := m.nextSend(), m.expiry()
	if !expiry.IsZero() && expiry.Before(until) {
		until = expiry
	}
	p, got := s.sockets.receive(until, m.accepts)
	if !got && !expiry.IsZero() && time.Now().After(expiry) {
		if p, got = s.sockets.receive(time.Now().Add(lastLook), m.accepts); !got {
			return m.expire()
		}
	}
	if got {
		if failed = m.receive(time.Now(), p); p.Poll {
			s.sockets.send(m.packet(time.Now(), true))
		}
	}
	return failed
}

// Close tells the router that the session ends on purpose.
func (s *Session) Close() {
	s.machine.fall(wire.DiagnosticAdministrativelyDown)
	s.machine.State = wire.StateAdminDown
	s.sockets.send(s.machine.packet(time.Now(), false))
	s.sockets.close()
}

// Suspend is Close, but asks the router to wait for the next program for about patience.
func (s *Session) Suspend(patience time.Duration) *Saved {
	last := s.machine.packet(time.Now(), false)
	// Unlike an interval, the multiplier takes effect without an answer.
	last.DetectTimeMultiplier = uint8(min(max(patience/max(s.machine.Interval, s.machine.RemoteGap), Multiplier), math.MaxUint8))
	for range 2 {
		s.sockets.send(last)
	}
	s.sockets.close()
	return new(s.machine.Saved)
}
