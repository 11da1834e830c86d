package doctor

import (
	"context"
	"slices"
	"time"

	"github.com/cpvip/cpvip/internal/bgp"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/status"
)

// sessionTimeout is how long a router has to open a session.
const sessionTimeout = 7 * time.Second

// routing is how this node announces the VIP. Without a daemon, it is how the routers answered doctor.
type routing struct {
	shown    *status.Routing
	findings []diag.Finding
}

func (x *exam) findRouting(ctx context.Context) (found routing) {
	switch d := x.daemon(); {
	case d.running():
		// A second connection from this host could end the daemon's session.
		for _, w := range d.status.Warnings {
			if diag.IsAboutRouting(w.Code) {
				found.findings = append(found.findings, diag.FromMessage(w.Code, w.Message, w.Fix))
			}
		}
		found.shown = d.status.Routing
	case x.Config.Announce == config.AnnounceBGP:
		found = x.trySessions(ctx)
	}
	if !x.daemon().running() && x.Config.LacksPeers() {
		found.findings = append(found.findings, diag.RoutedWithoutPeers())
	}
	return found
}

func (x *exam) trySessions(ctx context.Context) routing {
	ctx, cancel := context.WithTimeout(ctx, sessionTimeout)
	defer cancel()
	looking, stopLooking := context.WithTimeout(ctx, probeTimeout)
	defer stopLooking()
	routers, err := bgp.RoutersOf(x.Config, append(bgp.OwnNames(looking, x.Config), x.NodeName))
	sessions := inParallel(routers, func(router bgp.Router) bgp.State { return bgp.Try(ctx, router, x.Config.VIPs) })
	shown := &status.Routing{Announce: string(config.AnnounceBGP), Route: status.RouteNone}
	for _, session := range sessions {
		tried := session.Status()
		tried.BFD = "" // it was not tried
		shown.Sessions = append(shown.Sessions, tried)
	}
	return routing{shown, slices.Concat(bgp.RouterFindings(routers, err), bgp.Findings(x.Config.VIPs, sessions))}
}

func (x *exam) checkRouters(context.Context) []diag.Finding {
	findings := x.routing().findings
	if x.Config.Announce != config.AnnounceBGP || slices.ContainsFunc(findings, func(f diag.Finding) bool { return f.Code == diag.BGPSessionTaken.Code }) {
		return findings
	}
	// If cpvip connected first, it is the other program that has no session.
	listeners, _ := x.listeners()
	if i := slices.IndexFunc(listeners, func(l listener) bool { return l.Protocol == "TCP" && l.Address.Port() == config.BGPPort }); i >= 0 {
		findings = append(slices.Clip(findings), diag.BGPSessionTaken.New("%s speaks BGP on this host too, and may need a session with the same routers", listeners[i].Owner).
			WithSeverity(diag.Note))
	}
	return findings
}
