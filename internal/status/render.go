package status

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/text"
)

const (
	// eventsShown keeps a three-node cluster on one screen. The JSON has them all.
	eventsShown = 5
	labelWidth  = 9
)

var backendTones = map[BackendState]text.Tone{
	BackendReady:      text.Good,
	BackendUnverified: text.Caution,
	BackendUnready:    text.Caution,
	BackendDown:       text.Bad,
	BackendDrained:    text.Faint,
}

// Render formats the status for a terminal, with outages and warnings first.
func (s Status) Render(style text.Style, now time.Time) string {
	page := text.NewPage(style)
	s.renderProblems(page)
	page.Gap()
	s.renderSummary(page, now)
	if s.Role != RoleNone && len(s.Members) > 0 {
		page.Gap()
		s.renderMembers(page)
	}
	if s.Routing != nil {
		page.Gap()
		s.Routing.Render(page, now)
	}
	for _, service := range s.Services {
		page.Gap()
		s.renderService(page, service, now)
	}
	if len(s.Events) > 0 {
		page.Gap()
		s.renderEvents(page, now)
	}
	return page.String()
}

func (s Status) renderProblems(page *text.Page) {
	for _, outage := range s.Outages() {
		page.Item(labelWidth, text.Span{Text: "OUTAGE", Tone: text.Bad}, text.Span{Text: text.Line(outage)})
	}
	for _, unheld := range s.UnheldVIPs() {
		page.Item(labelWidth, text.Span{Text: "FAULT", Tone: text.Caution}, text.Span{Text: text.Line(unheld)})
	}
	for _, w := range s.Warnings {
		page.Item(labelWidth, text.Span{Text: "WARNING", Tone: text.Caution}, text.Span{Text: w.Code + ": " + w.Message})
	}
}

func (s Status) renderSummary(page *text.Page, now time.Time) {
	switch s.Health() {
	case Down:
		field(page, "Status", "down", text.Bad)
	case Degraded:
		field(page, "Status", "degraded: serving, with "+text.Count(len(s.Faults()), "fault"), text.Caution)
	case Healthy:
		field(page, "Status", "healthy", text.Good)
	}

	role := "plain balancer"
	if s.Role != RoleNone {
		role = string(s.Role)
		field(page, "VIP", strings.Join(s.VIP, ", ")+optional(" on ", s.Interface)+optional(", steered by ", s.Steering), text.Plain)
		if s.Holder == "" {
			field(page, "Holder", "none"+optional(": ", s.HolderReason), text.Bad)
		} else {
			field(page, "Holder", s.Holder+optional(" for ", age(s.HolderSince, now))+optional(": ", s.HolderReason), text.Strong)
		}
	}
	field(page, "Node", fmt.Sprintf("%s (%s)", s.Node, role)+optional(", cpvip ", s.Version)+optional(", up ", age(s.Started, now)), text.Plain)
}

func (s Status) renderMembers(page *text.Page) {
	own := config.Hashes{Full: s.Config.Hash, Shared: s.Config.SharedHash}
	var rows []text.Row
	for _, m := range s.Members {
		state := text.Span{Text: string(m.State), Tone: text.Good}
		if m.State != MemberAlive {
			state.Tone = text.Bad
		}
		if m.Name != "" && m.Name == s.Holder {
			state.Text += ", holder"
			if s.HolderSilent {
				state.Text, state.Tone = state.Text+", not heard", text.Caution
			}
		}
		if m.Drained {
			state.Text += ", drained"
		}
		if len(m.NoBackend)+len(m.Unreachable) > 0 {
			state.Text, state.Tone = state.Text+", cannot serve", text.Caution
		}
		if m.Unsteady {
			state.Text += ", unsteady"
		}
		switch m.Route {
		case RouteFailing:
			state.Text, state.Tone = state.Text+", cannot announce", text.Caution
		case RouteBackup:
			state.Text += ", backup route"
		}
		hash := text.Span{Text: cmp.Or(m.ConfigHash, "-")}
		if m.ConfigHash != "" && own.Differ(config.Hashes{Full: m.ConfigHash, Shared: m.SharedConfigHash}) {
			hash = text.Span{Text: m.ConfigHash + " (differs)", Tone: text.Caution}
		}
		rows = append(rows, text.Row{Cells: []text.Span{
			{Text: cmp.Or(m.Name, "-")}, {Text: cmp.Or(m.Address, "-")}, state, {Text: cmp.Or(m.Version, "-")}, hash,
		}})
	}
	page.Table([]string{"MEMBER", "ADDRESS", "STATE", "VERSION", "CONFIG"}, rows)
}

func (s Status) renderService(page *text.Page, service Service, now time.Time) {
	summary := fmt.Sprintf("%s, port %s: %d of %d serving, %s",
		service.Name, service.Port, service.Serving(), len(service.Backends), text.Count(service.Connections, "connection"))
	if service.Forwarding != config.ForwardRelay {
		summary += optional(", forwarding ", string(service.Forwarding))
	}
	switch {
	case service.Unconfirmed:
		summary += ", not reached yet"
	case service.Reachable == nil:
	case *service.Reachable:
		summary += ", reachable"
	default:
		summary += ", unreachable"
	}
	var refused uint64
	for _, count := range service.Refused {
		refused += count
	}
	if refused > 0 {
		summary += fmt.Sprintf(", %d refused", refused)
	}
	if following := service.Following; following != nil && following.Node != "" {
		summary += fmt.Sprintf(", listed by %s %s ago", following.Node, age(following.Answered, now))
	}
	if s.ServicesSeenBy != s.Node {
		summary += optional(", seen by ", s.ServicesSeenBy)
	}
	field(page, "Service", summary, text.Strong)

	var rows []text.Row
	for _, b := range service.Backends {
		address := b.Address
		if b.Backup {
			address += " (backup)"
		}
		rows = append(rows, text.Row{Note: cmp.Or(b.Reason, optional("relayed: ", b.ForwardingReason)), Cells: []text.Span{
			{Text: address + optional(" ", b.Name)},
			{Text: string(b.State), Tone: backendTones[b.State]},
			{Text: cmp.Or(age(b.Since, now), "-")},
			{Text: strconv.Itoa(b.Connections)},
		}})
	}
	page.Table([]string{"BACKEND", "STATE", "FOR", "CONNS", "REASON"}, rows)
}

func (s Status) renderEvents(page *text.Page, now time.Time) {
	field(page, "Events", "", text.Plain)
	for _, event := range s.Events[max(0, len(s.Events)-eventsShown):] {
		field(page, text.Age(now.Sub(event.Time))+" ago", s.origin(event)+event.Message, text.Plain)
	}
}

// origin names the node of an event that this one has not seen itself.
func (s Status) origin(event Event) string {
	if event.Node == "" || event.Node == s.Node || slices.Contains(event.AlsoSeenBy, s.Node) || strings.Contains(event.Message, event.Node) {
		return ""
	}
	return event.Node + ": "
}

func field(page *text.Page, label, value string, tone text.Tone) {
	page.Item(max(labelWidth, len(label)+1), text.Span{Text: label, Tone: text.Faint}, text.Span{Text: text.Line(value), Tone: tone})
}

// optional returns prefix and value, or nothing without a value.
func optional(prefix, value string) string {
	if value == "" {
		return ""
	}
	return prefix + value
}

// age is empty for a time that is not known.
func age(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	return text.Age(now.Sub(t))
}
