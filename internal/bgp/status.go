package bgp

import "github.com/cpvip/cpvip/internal/status"

// Status returns the session as status and doctor show it.
func (s State) Status() status.Session {
	shown := status.Session{
		Router: s.Router.Address.Addr().String(), AS: s.Router.AS, LocalAS: s.Router.LocalAS,
		State: status.SessionDown, Since: s.Since, Drops: s.Drops, Announced: []string{},
	}
	switch {
	case s.Established:
		shown.State = status.SessionEstablished
	case !s.Tried:
		shown.State = status.SessionConnecting
	}
	if s.Announced {
		for _, vip := range s.Carries {
			shown.Announced = append(shown.Announced, vip.String())
		}
	}
	if s.BFDUp {
		shown.BFD = status.BFDUp
	} else if s.Router.BFD {
		shown.BFD = status.BFDDown
	}
	if s.Fault != nil {
		shown.Reason = s.Fault.Seen
	}
	return shown
}
