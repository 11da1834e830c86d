package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cpvip/cpvip/internal/config"
)

// readVirtualServer imports a service that keepalived hands to the kernel's IPVS.
func (s *setup) readVirtualServer(server, file *directive) error {
	s.hasListeners = true
	listeners, err := virtualListeners(server, file)
	if protocol := server.takeLast("protocol").lower(1); protocol != "" && protocol != "tcp" {
		err = errNotTCP
	}
	if err != nil {
		s.notes.add(NotImported, server.at, "%s: %v", server.title(), err)
		server.markUsed()
		return nil
	}

	scheduler := server.takeLast("lb_algo", "lvs_sched")
	imported := service{pool: pool{balance: s.readScheduler(server, scheduler), check: check{at: server.at}}}
	if server.lower(1) == "group" {
		imported.name = server.word(2)
	}
	ssl := file.find("ssl")
	for _, realServer := range server.take("real_server", "sorry_server") {
		b, err := parseBackend(realServer.at, realServer.word(1), realServer.word(2))
		if err != nil {
			s.notes.add(NotImported, realServer.at, "%s: %v", realServer.word(0), err)
			realServer.markUsed()
			continue
		}
		if weight := realServer.takeLast("weight"); weight != nil {
			// These two schedulers only ask whether a weight is zero.
			if b.Weight = s.weight(weight.at, weight.word(1)); b.Weight > 1 && slices.Contains([]string{"rr", "lc"}, scheduler.lower(1)) {
				b.Weight = 1
				s.notes.add(Changed, scheduler.at, "the weights are left out, because they have no effect with %s; cpvip would follow them", scheduler.title())
			}
		}
		b.Backup = realServer.is("sorry_server")
		c := s.readChecker(realServer, server, ssl)
		if s.readForwarding(realServer, server) && b.Port != 0 && slices.ContainsFunc(listeners, func(l listener) bool { return l.ports.First != b.Port }) {
			s.notes.add(Changed, b.at, "DR and TUN do not change the port, so clients never reached port %d of %s; they keep the port that they asked for", b.Port, b.Host)
			b.Port, c.Port = 0, cmp.Or(c.Port, b.Port)
		}
		if imported.backends = append(imported.backends, b); !b.Backup {
			s.addCheck(&imported.pool, b, c)
		}
	}
	return s.addServices(imported, listeners)
}

// readForwarding reports whether packets reached a server unchanged, by direct routing or a tunnel.
func (s *setup) readForwarding(realServer, server *directive) (direct bool) {
	method := inherited([]*directive{realServer, server}, "lb_kind", "lvs_method")
	if realServer.is("sorry_server") {
		method = cmp.Or(server.takeLast("sorry_server_lvs_method"), method)
	}
	if direct = method.lower(1) == "dr" || method.lower(1) == "tun"; direct {
		s.notes.add(Warning, method.at, "%s: %s; remove the VIP from their loopback or tunnel interface, or cpvip will find it in use", method.title(), s.explainRelay())
	} else {
		s.notes.add(Changed, server.at, "%s", s.explainRelay())
	}
	return direct
}

func virtualListeners(server, file *directive) (listeners []listener, err error) {
	lines := []*directive{{at: server.at, words: server.from(1)}}
	if server.lower(1) == "group" {
		groups := file.find("virtual_server_group")
		i := slices.IndexFunc(groups, func(group *directive) bool { return group.word(1) == server.word(2) })
		if i < 0 {
			return nil, fmt.Errorf("the group %q is undefined; name the file that has it", shorten(server.word(2)))
		}
		groups[i].markUsed()
		lines = groups[i].block
	}
	for _, line := range lines {
		if line.is("fwmark") || line.word(1) == "" || line.word(1) == "0" {
			return nil, errors.New("it matches a firewall mark or all ports; write a service for each port or range")
		}
		l, err := parseListener(line.at, line.word(0), line.word(1))
		if err != nil {
			return nil, err
		}
		listeners = append(listeners, l)
	}
	return listeners, nil
}

func (s *setup) readScheduler(server, scheduler *directive) config.Balance {
	if d := server.takeLast("persistence_timeout"); d != nil && d.word(1) != "0" {
		s.notes.add(Changed, d.at, "persistence becomes balance: source, which keeps a client on its backend with no time limit")
		return config.Source
	}
	switch scheduler.lower(1) {
	case "rr", "wrr":
		return config.RoundRobin
	case "sh", "mh":
		return config.Source
	case "", "lc", "wlc":
	default:
		s.noteUnknownBalance(scheduler)
	}
	return config.LeastConn
}

var checkerTypes = map[string]config.CheckType{"ssl_get": config.CheckHTTPS, "http_get": config.CheckHTTP, "tcp_check": config.CheckTCP}

// readChecker imports a server's first checker, and the first url in it.
func (s *setup) readChecker(realServer, server *directive, ssl []*directive) check {
	checkers := realServer.find("ssl_get", "http_get", "tcp_check")
	if len(checkers) == 0 {
		return check{at: server.at}
	}
	checker, url := checkers[0], (*directive)(nil)
	checker.used = true
	if urls := checker.find("url"); len(urls) > 0 {
		url = urls[0]
		url.used = true
	}
	blocks := []*directive{url, checker, realServer, server}

	c := check{at: checker.at}
	c.Type = checkerTypes[checker.lower(0)]
	c.Interval = s.readSeconds(inherited(blocks, "delay_loop"))
	c.Timeout = s.readSeconds(inherited(blocks, "connect_timeout"))
	c.Port = s.checkPort(c.at, checker.takeLast("connect_port").word(1))
	if d := inherited(blocks, "retry", "nb_get_retry"); d != nil {
		// keepalived counts the tries after the first.
		c.Fall = s.number(d.at, "retry", d.word(1)) + 1
	}
	if path := url.takeLast("path"); path != nil {
		c.Path, c.pathAt = path.word(1), path.at
	}
	if c.Type.UsesHTTP() {
		if d := inherited(blocks, "virtualhost"); d != nil {
			s.setServerName(&c, d.at, d.word(1))
		}
	}
	if c.Type.UsesTLS() {
		// cpvip always sends the name as SNI too.
		checker.take("enable_sni")
		s.readClientCertificate(&c, ssl)
		if cmp.Or(checker.takeLast("connect_port").word(1), realServer.word(2)) == strconv.Itoa(config.APIServerPort) {
			s.notes.addOnce(Changed, c.at, "keepalived verified no certificate; "+whyVerified)
		}
	}
	for _, expect := range url.take("status_code", "digest", "regex") {
		s.readExpectation(&c, expect.at, expect.is("status_code"), expect.from(1))
	}
	return c
}

// readClientCertificate leaves out the SSL block's ca, which keepalived loads but does not verify with.
func (s *setup) readClientCertificate(c *check, blocks []*directive) {
	certificate, key := inherited(blocks, "certificate"), inherited(blocks, "key")
	if certificate == nil || key == nil {
		return
	}
	if certFile, keyFile := s.checkFile(certificate.at, certificate.word(1)), s.checkFile(key.at, key.word(1)); certFile != "" && keyFile != "" {
		c.CertFile, c.KeyFile = certFile, keyFile
	}
}

func (s *setup) readSeconds(d *directive) time.Duration {
	if d == nil {
		return 0
	}
	return s.duration(d.at, d.word(1), time.Second)
}
