package importer

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/cpvip/cpvip/internal/config"
)

// The lowest values that are carried over. Smaller ones are nearly always
// copied from a web server's example, and cut off a cluster's clients.
const (
	minIdleTimeout    = time.Hour
	minMaxConnections = 10000
)

// idleTimeout returns the timeout that cpvip should have in place of a source's.
func (s *setup) idleTimeout(d *directive, keyword string, idle time.Duration) time.Duration {
	if idle > 0 && idle < minIdleTimeout {
		s.notes.add(Dropped, d.at, "%s %s: such a short idle timeout closes quiet watches, logs and exec sessions; cpvip has none unless idleTimeout is set",
			keyword, config.FormatDuration(idle))
		return 0
	}
	return idle
}

// checkPassthrough reports whether TLS passthrough can replace a proxy that terminates TLS, starts it, or both.
func (s *setup) checkPassthrough(at place, ends, starts bool) error {
	switch {
	case ends && starts:
		s.notes.add(Warning, at, "TLS was terminated here, and now passes through: clients will see the servers' own certificates, which must have the endpoint's name, and the servers will see the clients' certificates")
	case ends:
		return errors.New("it terminates TLS for servers that do not use TLS, and cpvip only passes TLS through")
	case starts:
		return errors.New("it adds TLS for clients that do not use TLS, and cpvip only passes TLS through")
	}
	return nil
}

func (s *setup) noteUnknownBalance(d *directive) {
	s.notes.add(Changed, d.at, "%s becomes leastconn, since cpvip has no such method", d.title())
}

const (
	whyStatus   = "cpvip looks only at the status of the answer: 2xx or 3xx is ready, and 401 or 403 is alive"
	whyVerified = "cpvip verifies the apiserver's certificate as soon as the cluster's CA file exists"
	whyRelays   = "cpvip relays connections, so the servers will see a node's address instead of the client's, unless you add forwarding: "
)

// explainRelay offers only a kind of forwarding that the config would accept.
func (s *setup) explainRelay() string {
	if s.isRouted() {
		return whyRelays + string(config.ForwardLocal)
	}
	return whyRelays + string(config.ForwardDirect)
}

// readExpectation compares what a source's HTTP check expects with cpvip's, which expects 2xx or 3xx.
func (s *setup) readExpectation(c *check, at place, isStatus bool, statuses []string) {
	// A range such as 200-499 has both kinds.
	codes := strings.Split(strings.Join(statuses, "-"), "-")
	passes := func(code string) bool { return strings.HasPrefix(code, "2") || strings.HasPrefix(code, "3") }
	switch {
	case isStatus && !slices.ContainsFunc(codes, passes):
		if c.Type == config.CheckHTTPS {
			c.Type = config.CheckTLS
		} else {
			c.Type = config.CheckTCP
		}
		s.notes.add(Changed, at, "the check expected status %s, which cpvip cannot check for; that path is no longer requested", shorten(strings.Join(statuses, ",")))
	case isStatus && !slices.ContainsFunc(codes, func(code string) bool { return !passes(code) }):
		c.statusAt = at
	default:
		s.notes.add(Changed, at, whyStatus)
	}
}

// setServerName adds a name that a source's check sends as SNI or Host, or looks for in the certificate. The first one is kept.
func (s *setup) setServerName(c *check, at place, word string) {
	if word == "" {
		return
	}
	host, _ := cutPort(word)
	switch name, err := config.ParseHost(host); {
	case err != nil:
		s.notes.add(Warning, at, "the check's server name is left out: %v", err)
	case c.ServerName == "":
		c.ServerName, c.nameAt = name, at
	case c.ServerName != name:
		s.notes.add(Warning, at, "the check uses %s and not %s, because cpvip has one name for SNI, the Host header and the certificate", c.ServerName, name)
	}
}

// addCheck takes one server's check. cpvip has one check for the whole
// service, and gets it from the first server that has one.
func (s *setup) addCheck(p *pool, b backend, c check) {
	if c.Port == b.Port {
		c.Port = 0
	}
	if c.isActive() {
		s.noteAllDown(c.at)
		s.notes.addOnce(Changed, c.at, "check settings that the files leave out get cpvip's defaults: interval 1s, timeout 1s, rise 2, fall 2; "+
			"a refused connection or a bad answer takes a backend out at once")
	}
	// One server's name would fail the certificates of the others.
	if c.isActive() && p.check.isActive() && c.ServerName != p.check.ServerName {
		s.notes.add(Warning, b.at, "the servers are checked with different names, so check.serverName is not set; cpvip uses each backend's own name or address")
		c.ServerName, p.check.ServerName = "", ""
	}
	if p.hasCheck && c.Check != p.check.Check {
		s.notes.add(Changed, b.at, "this server's check differs from the others; cpvip uses the first check that it finds for the whole service")
	}
	if !p.hasCheck || !p.check.isActive() && c.Type != config.CheckNone {
		p.check, p.hasCheck = c, true
	}
}

func (s *setup) noteAllDown(at place) {
	s.notes.addOnce(Changed, at, "when all servers of a service were down, its clients were refused; cpvip still tries those servers, in case the checks are wrong")
}
