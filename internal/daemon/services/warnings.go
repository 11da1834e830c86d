package services

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/health"
	"github.com/cpvip/cpvip/internal/backends"
	"github.com/cpvip/cpvip/internal/events"
	"github.com/cpvip/cpvip/internal/resolve"
	"github.com/cpvip/cpvip/internal/status"
)

// maxNamed is how many backends one warning lists.
const maxNamed = 5

// problem identifies something that is logged once. Without a backend it is about the whole service.
type problem struct {
	code, message string
	backend       netip.AddrPort
}

// logChanges logs the backends that were removed or changed state. A problem
// that explains a new state is logged on the same line, and is returned.
func (svc *service) logChanges(previous backends.List, logger *zap.Logger) (logged map[problem]bool) {
	logged = map[problem]bool{}
	before := map[netip.AddrPort]backends.Backend{}
	for _, b := range previous.Backends {
		before[b.ID()] = b
	}
	for _, b := range svc.list.Backends {
		old := before[b.ID()]
		delete(before, b.ID())
		if old.Report.State.Serving() && b.Report.State.Serving() && old.Address != b.Address {
			logPathChange(old, b, svc.Name, logger)
		}
		if b.Report.State == old.Report.State || b.Report.State == health.Unknown {
			continue
		}
		reason, code := b.Report.Reason, zap.Skip()
		for _, f := range b.Report.Findings {
			if reason != "" && strings.HasPrefix(f.Message, reason) {
				reason, code, logged[problemOf(f, b)] = f.Message, zap.String("code", string(f.Code)), true
			}
		}
		state := statusStates[b.Report.State]
		level, message := zap.InfoLevel, fmt.Sprintf("backend %s of %s is %s", b, svc.Name, state)
		if reason != "" {
			level, message = zap.WarnLevel, message+": "+reason
		}
		logger.Log(level, message, backendField(b), zap.String("state", string(state)), code, svc.topic(b, string(state)))
	}
	for _, b := range svc.list.Spares {
		// Before its first check, it was only the order in which the checks finished.
		if _, wasUsed := before[b.ID()]; wasUsed && b.Report.State != health.Unknown {
			logger.Info(fmt.Sprintf("backend %s of %s is %s, and the other address family is used instead", b, svc.Name, statusStates[b.Report.State]), backendField(b))
		}
		delete(before, b.ID())
	}
	for _, b := range previous.Backends {
		if _, removed := before[b.ID()]; removed {
			logger.Info(fmt.Sprintf("backend %s of %s is removed", b, svc.Name), backendField(b), svc.topic(b, "removed"))
		}
	}
	return logged
}

func logPathChange(old, b backends.Backend, service string, logger *zap.Logger) {
	message := fmt.Sprintf("backend %s of %s is now reached at %s", old, service, backends.FormatAddress(b.Address))
	if reason := fallbackReason(b); reason != "" {
		logger.Warn(message+": "+reason, backendField(b))
	} else if fallbackReason(old) != "" {
		// Otherwise it was only the order in which the first checks finished.
		logger.Info(message, backendField(b))
	}
}

// fallbackReason says why a backend is not reached at its preferred address, or returns "".
func fallbackReason(b backends.Backend) string {
	preferred := b.Paths[0]
	if preferred.Target == b.Target || preferred.Report.State == health.Unknown {
		return ""
	}
	return fmt.Sprintf("its address %s is %s: %s", backends.FormatAddress(preferred.Address), statusStates[preferred.Report.State], preferred.Report.Reason)
}

func (svc *service) topic(b backends.Backend, state string) zap.Field {
	return events.Backend(svc.Name, backends.FormatAddress(b.ID()), state).Field()
}

func backendField(b backends.Backend) zap.Field {
	return zap.String("backend", backends.FormatAddress(b.Address))
}

// updateWarnings rebuilds the service's warnings, and logs each new problem that is not in logged.
func (svc *service) updateWarnings(logged map[problem]bool, answers resolve.Answers, logger *zap.Logger) {
	logOnce := func(p problem, message string) {
		if !svc.logged[p] && !logged[p] {
			logger.Warn(message, zap.String("code", p.code))
		}
		logged[p] = true
	}
	svc.warnings = nil
	for _, f := range append(svc.list.Findings(), svc.followFindings()...) {
		logOnce(problem{code: f.Code, message: f.Message()}, f.Message())
		svc.warnings = append(svc.warnings, status.WarningOf(f))
	}
	for _, group := range svc.groupFindings(answers) {
		for _, b := range group.backends {
			logOnce(problemOf(group.Finding, b), svc.describe(group.Finding, b))
		}
		svc.warnings = append(svc.warnings, status.Warning{Code: string(group.Code), Message: svc.describe(group.Finding, group.backends...), Fix: group.Fix})
	}
	svc.logged = logged
}

// findingGroup is a health check's finding, and all the backends that have it.
type findingGroup struct {
	health.Finding
	backends []backends.Backend
}

func (svc *service) groupFindings(answers resolve.Answers) []findingGroup {
	// A name that is still being looked up might turn out to be the VIP.
	mayBeVIP := func(name string) bool {
		answer := answers.Get(name)
		return answer.Pending() || slices.ContainsFunc(answer.Addresses, func(a netip.Addr) bool { return slices.Contains(svc.checkOptions.VIPs, a) })
	}
	var groups []findingGroup
	for _, b := range svc.list.Backends {
		for _, f := range b.Report.Findings {
			if f.Code == health.CertificateLacksVIP && slices.ContainsFunc(endpointNames(b.Report), mayBeVIP) {
				continue
			}
			i := slices.IndexFunc(groups, func(g findingGroup) bool { return g.Finding == f })
			if i < 0 {
				i, groups = len(groups), append(groups, findingGroup{Finding: f})
			}
			groups[i].backends = append(groups[i].backends, b)
		}
	}
	return groups
}

// endpointNames returns the names to look up for a backend whose certificate lacks the VIP.
func endpointNames(report health.Report) []string {
	if !slices.ContainsFunc(report.Findings, func(f health.Finding) bool { return f.Code == health.CertificateLacksVIP }) {
		return nil
	}
	return backends.EndpointNames(report.Certificate)
}

// isAboutThisHost reports whether a finding concerns the checks themselves and not a backend.
func isAboutThisHost(f health.Finding) bool {
	return slices.Contains([]health.Code{
		health.NoCA, health.UnusableFile, health.CannotCheck, health.TokenWithheld, health.CredentialExpiring, health.CredentialExpired,
	}, f.Code)
}

func problemOf(f health.Finding, b backends.Backend) problem {
	p := problem{code: string(f.Code), message: f.Message}
	if !isAboutThisHost(f) {
		p.backend = b.ID()
	}
	return p
}

func (svc *service) describe(f health.Finding, affected ...backends.Backend) string {
	if isAboutThisHost(f) {
		return fmt.Sprintf("checks of %s: %s", svc.Name, f.Message)
	}
	if len(affected) == 1 {
		return fmt.Sprintf("backend %s of %s: %s", affected[0], svc.Name, f.Message)
	}
	var names []string
	for _, b := range affected[:min(len(affected), maxNamed)] {
		names = append(names, backends.FormatAddress(b.Address))
	}
	if more := len(affected) - maxNamed; more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	return fmt.Sprintf("each of the backends %s of %s: %s", strings.Join(names, ", "), svc.Name, f.Message)
}
