package health

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cpvip/cpvip/internal/async"
)

const (
	// minGap is the least time between checks that CheckNow asks for.
	minGap = 250 * time.Millisecond
	// stopGrace lets a handshake finish when Run is stopped in the middle of it.
	stopGrace = 200 * time.Millisecond
)

// Monitor tracks the state of one backend. It is safe for concurrent use.
type Monitor struct {
	backend Backend
	changed func()
	checker atomic.Pointer[Checker]
	urgent  async.Signal

	mu    sync.Mutex
	state stateTracker
}

// NewMonitor returns a Monitor, which does nothing until it is run. Unless
// changed is nil, Run calls it after each change of the Report.
func NewMonitor(checker *Checker, backend Backend, changed func()) *Monitor {
	m := &Monitor{backend: backend, changed: changed, urgent: async.NewSignal()}
	m.checker.Store(checker)
	m.state.report = Report{Reason: "not checked yet", Since: time.Now()}
	return m
}

// Restore makes the Monitor start from a report that another one gave. Call it before Run.
func (m *Monitor) Restore(report Report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = stateTracker{report: report}
}

// Report returns what is known of the backend now.
func (m *Monitor) Report() Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state.report
}

// CheckNow asks for a check over a new connection, ahead of the interval: call it when something
// else suggests that the backend has failed. It never blocks, and may be called at any rate. While
// checks are failing they keep to the interval.
func (m *Monitor) CheckNow() { m.urgent.Notify() }

// MarkSilent makes the backend Silent at once. Call it with proof from elsewhere that its
// host is dead. The checks go on, and bring the backend back as usual.
func (m *Monitor) MarkSilent(reason string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if report := &m.state.report; report.State != Silent {
		m.state = stateTracker{report: Report{State: Silent, Reason: reason, Since: time.Now(), Certificate: report.Certificate, Trusted: report.Trusted}}
	}
}

// SetChecker changes how the backend is checked. Its state carries over.
func (m *Monitor) SetChecker(checker *Checker) {
	if m.checker.Swap(checker) != checker {
		m.CheckNow()
	}
}

// Run checks the backend until ctx ends, and leaves no connection open.
func (m *Monitor) Run(ctx context.Context) {
	checks, interrupt := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, interrupt) })()

	p := newBackendChecker(m.checker.Load(), m.backend)
	defer p.close(interrupt)
	for forceDial := false; ctx.Err() == nil; {
		if checker := m.checker.Load(); checker != p.checker {
			p.closePersistent()
			p.checker = checker
		}
		started := time.Now()
		result := p.check(checks, forceDial)
		if ctx.Err() != nil {
			return
		}
		m.record(result, &p.checker.options)
		unconfirmed := result.unconfirmed || !p.renewIdleConn(checks, result)
		// After an unconfirmed failure, only a new connection can show that the backend works.
		forceDial = m.pause(ctx, started, p.checker, result.state.Serving()) || unconfirmed
	}
}

func (m *Monitor) record(result checkResult, o *Options) {
	m.mu.Lock()
	changed := m.state.update(result, o, time.Now())
	m.mu.Unlock()
	if changed && m.changed != nil {
		m.changed()
	}
}

// pause waits until the next check is due, and reports whether it was asked for.
func (m *Monitor) pause(ctx context.Context, started time.Time, used *Checker, passing bool) (asked bool) {
	interval := used.options.Interval
	due := time.NewTimer(time.Until(started.Add(interval)))
	defer due.Stop()
	for {
		select {
		case <-ctx.Done():
			return false
		case <-due.C:
			return asked
		case <-m.urgent:
			asked = true
			// Running failing checks early would use up Fall within one short outage.
			if passing || m.checker.Load() != used {
				due.Reset(time.Until(started.Add(min(minGap, interval))))
			}
		}
	}
}
