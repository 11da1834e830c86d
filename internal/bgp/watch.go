package bgp

import (
	"context"
	"sync"
	"time"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/bfd"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/netif"
)

// bfdPatience is how long BFD may take to come up. Until then both ends send once a second.
const bfdPatience = 4 * time.Second

// watchByBFD runs BFD beside a session until ctx ends. It returns nil if there is none.
// The session does not wait for BFD, and ends only if BFD was up and fails (RFC 5882, 4.1).
func (s *session) watchByBFD(ctx context.Context, c *connection, parts *sync.WaitGroup, failed chan<- error) *bfd.Session {
	if !s.router.BFD {
		return nil
	}
	remote := s.router.Address.Addr()
	hop, _ := netif.NextHop(remote)
	changed := async.NewSignal()
	options := bfd.Options{
		Local: c.local(), Remote: remote, Multihop: hop.Address.IsValid() && hop.Address != remote,
		Interval: func() time.Duration { return s.speaker.settings.Load().BFDInterval },
		Changed:  changed.Notify,
	}
	watch, err := bfd.Open(options, c.BFD)
	if err != nil {
		fault := diag.BFDDown.New("BFD with %s cannot start: %v", s.router, err).WithFix("Stop the program that has that port, or set `bfd: false`.")
		s.update(func(state *State) { state.Fault = &fault })
		return nil
	}
	parts.Go(func() { failed <- watch.Run(ctx) })
	parts.Go(func() {
		fault := diag.BFDDown.New("the BGP session with %s is established, and BFD is not up", s.router).
			WithFix("Turn on BFD for this neighbor on the router, and allow UDP port %d in both directions.", options.Port())
		for {
			s.update(func(state *State) { state.BFDUp, state.Fault = watch.Up(), nil })
			var overdue <-chan time.Time
			if !watch.Up() {
				overdue = time.After(bfdPatience)
			}
			for waiting := true; waiting; {
				select {
				case <-ctx.Done():
					return
				case <-overdue:
					s.update(func(state *State) { state.Fault = &fault })
				case <-changed:
					waiting = false
				}
			}
		}
	})
	return watch
}
