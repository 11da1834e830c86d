package status

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/cpvip/cpvip/internal/text"
)

// Routing is how the node that reports announces the VIP on a routed network.
type Routing struct {
	// Announce is "bgp" or "route".
	Announce string `json:"announce"`
	// Route is as in Member.
	Route string `json:"route"`
	// Forwarded says whether a test packet for each VIP came back from some router. Only the holder can tell.
	Forwarded *bool     `json:"forwarded,omitempty"`
	Sessions  []Session `json:"sessions,omitempty"`
	// Table and Protocol are those of `announce: route`.
	Table    uint32 `json:"table,omitempty"`
	Protocol int    `json:"protocol,omitempty"`
}

// The values of Member.Route.
const (
	RoutePreferred = "preferred"
	RouteBackup    = "backup"
	RouteNone      = "none"
	// RouteFailing means that the node cannot announce one.
	RouteFailing = "failing"
)

// Session is a BGP session with a router.
type Session struct {
	Router  string    `json:"router"`
	AS      uint32    `json:"as"`
	LocalAS uint32    `json:"localAS"`
	State   string    `json:"state"`
	Since   time.Time `json:"since,omitzero"`
	// Reason is why the session or its BFD is down.
	Reason string `json:"reason,omitempty"`
	// BFD is empty if it is turned off.
	BFD string `json:"bfd,omitempty"`
	// Announced has the VIPs whose routes the router has been sent. Forwarded says whether it uses them, if that is known.
	Announced []string `json:"announced"`
	Forwarded *bool    `json:"forwarded,omitempty"`
	// Drops counts the times that it was established and ended.
	Drops uint64 `json:"drops"`
}

// The states of a session, and of its BFD.
const (
	SessionConnecting  = "connecting"
	SessionEstablished = "established"
	SessionDown        = "down"

	BFDUp   = "up"
	BFDDown = "down"
)

// routingOutages leaves out a holder that cannot announce while a standby does, since that one then has the clients.
func (s Status) routingOutages() []string {
	failing := false
	for _, m := range s.Members {
		if m.Route == RouteBackup {
			return nil
		}
		failing = failing || m.Name == s.Holder && m.Route == RouteFailing
	}
	if failing {
		return []string{fmt.Sprintf("the holder, %s, cannot announce %s to any router", s.Holder, strings.Join(s.VIP, ", "))}
	}
	return nil
}

func (s Status) routingFaults() (faults []string) {
	for _, m := range s.Members {
		if m.Route == RouteFailing && (m.Name != s.Holder || s.routingOutages() == nil) {
			faults = append(faults, fmt.Sprintf("member %s cannot announce the VIP to any router", m.Name))
		}
	}
	if s.Routing == nil {
		return faults
	}
	for _, session := range s.Routing.Sessions {
		switch {
		case session.State != SessionEstablished:
			faults = append(faults, fmt.Sprintf("the BGP session with %s is %s", session.Router, session.State))
		case isFalse(session.Forwarded):
			faults = append(faults, fmt.Sprintf("the router %s does not send the VIP's packets to the holder", session.Router))
		case session.BFD == BFDDown:
			faults = append(faults, fmt.Sprintf("BFD with %s is down", session.Router))
		}
	}
	if len(s.Routing.Sessions) == 0 && isFalse(s.Routing.Forwarded) {
		faults = append(faults, "the gateway does not send the VIP's packets to the holder")
	}
	return faults
}

func isFalse(known *bool) bool { return known != nil && !*known }

func describeForwarding(forwarded *bool) string {
	switch {
	case forwarded == nil:
		return ""
	case *forwarded:
		return ", in use"
	default:
		return ", not in use"
	}
}

// Render adds the route and the sessions to a page.
func (r Routing) Render(page *text.Page, now time.Time) {
	summary := "by BGP"
	if r.Table != 0 {
		summary = fmt.Sprintf("in table %d with protocol %d", r.Table, r.Protocol)
	}
	field(page, "Route", cmp.Or(r.Route, RouteNone)+", "+summary+describeForwarding(r.Forwarded), text.Strong)
	var rows []text.Row
	for _, s := range r.Sessions {
		state, bfd := text.Span{Text: s.State, Tone: text.Bad}, text.Span{Text: cmp.Or(s.BFD, "-")}
		if s.State == SessionEstablished {
			state.Tone = text.Good
		}
		if s.BFD == BFDDown {
			bfd.Tone = text.Caution
		}
		announced := text.Span{Text: cmp.Or(strings.Join(s.Announced, " "), "-") + describeForwarding(s.Forwarded)}
		if isFalse(s.Forwarded) {
			announced.Tone = text.Bad
		}
		rows = append(rows, text.Row{Cells: []text.Span{
			{Text: s.Router}, {Text: fmt.Sprint(s.AS)}, state, {Text: cmp.Or(age(s.Since, now), "-")}, bfd, announced,
		}})
	}
	if len(rows) > 0 {
		page.Table([]string{"ROUTER", "AS", "SESSION", "FOR", "BFD", "ANNOUNCED"}, rows)
	}
}
