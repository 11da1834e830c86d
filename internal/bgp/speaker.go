// Package bgp announces the VIPs to routers. It only connects, never listens, and
// discards every route that it is sent without parsing it.
//
// The messages are built and checked by GoBGP's codecs. GoBGP's server is not used: it would cost every
// daemon 5 MB, keep all the routes that a router sends, and lose its sessions in a restart.
package bgp

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/reexec"
)

// Options are fixed for the life of a Speaker.
type Options struct {
	VIPs   []netip.Addr
	Logger *zap.Logger
	// Changed is called when Sessions has changed. It must not block.
	Changed func()
}

// Settings can change while a Speaker runs.
type Settings struct {
	Routers     []Router
	Communities []config.Community
	BFDInterval time.Duration
}

// Route is how the VIPs are announced. The zero value withdraws them.
type Route struct {
	Announced bool
	// Prepend counts the extra copies of the node's AS, for eBGP. LocalPref is for iBGP.
	Prepend        int
	MED, LocalPref uint32
	// Backup makes a new session wait, so that a router that has just restarted hears the holder first.
	Backup bool
}

// State is what is known about one session.
type State struct {
	Router Router
	// Tried is false until the first attempt has ended.
	Tried, Established bool
	Since              time.Time
	// Carries has the VIPs that it can announce, and Announced means that the router has been sent their routes.
	Carries   []netip.Addr
	Announced bool
	BFDUp     bool
	// Drops counts the times that it was established and ended.
	Drops uint64
	// Fault is why it is not established, or why BFD is not up.
	Fault *diag.Finding
}

// Speaker keeps a session with each router. Its methods are safe for concurrent use.
type Speaker struct {
	options  Options
	settings atomic.Pointer[Settings]
	route    atomic.Pointer[Route]
	sessions atomic.Pointer[[]*session]

	// mu lets one Configure, Close or Suspend run at a time.
	mu sync.Mutex
	// inherited are the last program's sessions, until the first Configure.
	inherited []SavedSession
}

// Saved is a suspended Speaker. It is a format between releases.
type Saved struct {
	Route    Route
	Sessions []SavedSession
	VIPs     []netip.Addr
}

// Close ends the sessions, for a program that does not go on with them.
func (s Saved) Close() {
	for _, session := range s.Sessions {
		reexec.Close(session.FD)
	}
}

var errSuspended = errors.New("the speaker is suspended")

// New returns a speaker that does nothing until Configure.
func New(options Options, saved Saved) *Speaker {
	// A session's families were agreed for the VIPs of its time.
	if !slices.Equal(saved.VIPs, options.VIPs) {
		saved.Close()
		saved = Saved{}
	}
	s := &Speaker{options: options, inherited: saved.Sessions}
	s.route.Store(&saved.Route)
	s.sessions.Store(new([]*session))
	return s
}

// Configure starts and ends sessions. One whose Router has not changed goes on.
func (s *Speaker) Configure(settings Settings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settings.Store(&settings)
	before := *s.sessions.Load()
	for _, old := range before {
		if !slices.Contains(settings.Routers, old.router) {
			old.end(nil)
		}
	}
	s.inherited = slices.DeleteFunc(s.inherited, func(saved SavedSession) bool {
		unwanted := !slices.Contains(settings.Routers, saved.Router)
		if unwanted {
			reexec.Close(saved.FD)
		}
		return unwanted
	})
	var next []*session
	for _, router := range settings.Routers {
		if i := slices.IndexFunc(before, func(old *session) bool { return old.router == router }); i >= 0 {
			next = append(next, before[i])
		} else {
			next = append(next, s.start(router))
		}
	}
	s.inherited = nil
	s.sessions.Store(&next)
	// A new one may have missed an Announce.
	for _, each := range next {
		each.wake.Notify()
	}
	s.options.Changed()
}

func (s *Speaker) start(router Router) *session {
	ctx, stop := context.WithCancelCause(context.Background())
	started := &session{speaker: s, router: router, stop: stop, wake: async.NewSignal(), state: State{Router: router, Since: time.Now()}}
	var resumed *connection
	if i := slices.IndexFunc(s.inherited, func(saved SavedSession) bool { return saved.Router == router }); i >= 0 {
		resumed = started.resume(s.inherited[i])
	}
	started.running.Go(func() { started.run(ctx, resumed) })
	return started
}

// Announce replaces the route in every session. It never blocks.
func (s *Speaker) Announce(route Route) {
	if *s.route.Swap(&route) != route {
		for _, each := range *s.sessions.Load() {
			each.wake.Notify()
		}
	}
}

// Sessions has an entry for each router, in their order.
func (s *Speaker) Sessions() (states []State) {
	for _, each := range *s.sessions.Load() {
		states = append(states, each.snapshot())
	}
	return states
}

// Close ends the sessions, which makes the routers drop the routes.
func (s *Speaker) Close() { s.Configure(Settings{}) }

// Suspend is Close, but keeps the established sessions open for the next program in this process.
func (s *Speaker) Suspend() Saved {
	s.mu.Lock()
	defer s.mu.Unlock()
	saved := Saved{Route: *s.route.Load(), Sessions: s.inherited, VIPs: s.options.VIPs}
	for _, each := range *s.sessions.Swap(new([]*session)) {
		if each.end(errSuspended); each.saved != nil {
			saved.Sessions = append(saved.Sessions, *each.saved)
		}
	}
	s.inherited = nil
	return saved
}

// Uncarried returns the VIPs that none of the sessions can announce.
func Uncarried(vips []netip.Addr, sessions []State) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(vips), func(vip netip.Addr) bool {
		return slices.ContainsFunc(sessions, func(s State) bool { return slices.Contains(s.Carries, vip) })
	})
}

// Findings reports what is wrong with the sessions.
func Findings(vips []netip.Addr, sessions []State) (findings []diag.Finding) {
	for _, s := range sessions {
		if s.Fault != nil {
			findings = append(findings, *s.Fault)
		}
	}
	// A session that is down may be the one that would carry it.
	if len(sessions) > 0 && !slices.ContainsFunc(sessions, func(s State) bool { return !s.Established }) {
		for _, vip := range Uncarried(vips, sessions) {
			findings = append(findings, diag.BGPFamilyMissing.New("no BGP session of this node can carry the route to %s", vip))
		}
	}
	return findings
}
