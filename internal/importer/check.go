package importer

import (
	"cmp"
	"strings"
	"time"

	"github.com/cpvip/cpvip/internal/config"
)

// slowInterval is where a check starts to add noticeably to an outage.
const slowInterval = 5 * time.Second

// adaptCheck carries a check over, except that an apiserver always gets the one that understands it.
func (s *setup) adaptCheck(from check, service config.Service) config.Check {
	to := from.Check
	lacksPort := to.LacksPort(service)
	switch {
	case to.ReachesAPIServers(service):
		s.checkReadiness(from, &to)
	case to.Type == config.CheckNone, lacksPort && to.Type == "":
		return config.Check{Type: config.CheckNone}
	case lacksPort:
		s.notes.add(Changed, from.at, "port %s is not checked, since its servers have no one port; set check.port to have it checked", service.Port)
		return config.Check{Type: config.CheckNone}
	case to.Type == "":
		to.Type = config.CheckTCP
		if from.at.line > 0 {
			s.notes.add(Changed, from.at, "these servers had no check that carries over; cpvip checks that their port accepts connections")
		}
	}

	if !to.Type.UsesHTTP() {
		to.Path = ""
	} else if _, err := config.ParseCheckPath(to.Path); err != nil {
		s.notes.add(Changed, from.at, "the check is a plain connection: %v", err)
		to.Type, to.Path = config.CheckTCP, ""
	}
	if !to.Type.UsesTLS() {
		to.CAFile, to.CertFile, to.KeyFile, to.ServerName = "", "", "", ""
	}
	s.adaptTiming(from.at, &to)
	return to
}

func (s *setup) checkReadiness(from check, to *config.Check) {
	const readyz = config.DefaultCheckPath
	const why = "which also fails while an apiserver starts or shuts down"
	path, _, _ := strings.Cut(from.Path, "?")
	isHTTP := from.Type.UsesHTTP()
	to.Type = config.CheckHTTPS
	switch {
	case from.at.line == 0:
		to.Path = readyz
	case path == "/healthz", path == "/livez", path == "/" && isHTTP:
		to.Path = readyz
		s.notes.add(Changed, cmp.Or(from.pathAt, from.at), "the check of %s becomes https on %s, %s", path, readyz, why)
	case !isHTTP:
		to.Path = readyz
		s.notes.add(Changed, from.at, "these servers are on the apiserver's port, so they are checked by https on %s, %s", readyz, why)
	case from.Type == config.CheckHTTP:
		s.notes.add(Changed, from.at, "the check spoke plain HTTP to the apiserver's port; it is https now")
	}
}

func (s *setup) adaptTiming(at place, c *config.Check) {
	for _, d := range []*time.Duration{&c.Interval, &c.Timeout} {
		if allowed := min(max(*d, config.MinCheckTime), config.MaxCheckTime); *d != 0 && *d != allowed {
			s.notes.add(Changed, at, "a check's time of %s becomes %s, the nearest that cpvip allows", config.FormatDuration(*d), config.FormatDuration(allowed))
			*d = allowed
		}
	}
	if c.Interval >= slowInterval {
		s.notes.add(Warning, at, "the check interval of %s is kept, but is slow to notice a server that is not ready; remove check.interval for cpvip's 1s",
			config.FormatDuration(c.Interval))
	}
}
