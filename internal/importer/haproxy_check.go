package importer

import (
	"cmp"
	"strings"
	"time"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/text"
)

var haproxyCheckOptions = []string{
	"option httpchk", "option ssl-hello-chk", "option tcp-check", "option mysql-check", "option pgsql-check",
	"option redis-check", "option smtpchk", "option ldap-check", "option spop-check",
}

// haproxyCheck is the part of a check that a section gives all its servers.
type haproxyCheck struct {
	check
	// connect is the "http-check connect" or "tcp-check connect" rule, if any.
	connect *directive
	// host is the Host header of the request.
	host option
}

// readCheck returns the check of one server.
func (h *haproxy) readCheck(back *proxy, b backend, options serverOptions, sendsProxy bool) check {
	if options.has("track") {
		return check{at: b.at}
	}
	if !options.has("check") {
		return check{at: b.at, Check: config.Check{Type: config.CheckNone}}
	}
	if _, known := h.checkRules[back]; !known {
		h.checkRules[back] = h.readCheckRules(back)
	}
	rules := h.checkRules[back]
	c, connect := rules.check, rules.connect
	c.at = cmp.Or(options["inter"].at, c.at, b.at)
	c.Interval = h.duration(c.at, options["inter"].value, time.Millisecond)
	c.Rise = max(0, h.number(c.at, "rise", options["rise"].value))
	c.Fall = max(0, h.number(c.at, "fall", options["fall"].value))
	c.Port = cmp.Or(c.Port, h.checkPort(c.at, options["port"].value))

	// A connect rule replaces the server's options for checks, unless it says "default".
	// The server's ssl and send-proxy cover its checks only while those go to its own address and port.
	usesServerOptions := connect == nil || connect.has("default")
	likeClients := usesServerOptions && !options.has("port") && !options.has("addr")
	if connect.has("ssl") || usesServerOptions && options.has("check-ssl") || likeClients && options.has("ssl") {
		c.Type = overTLS(c.Type)
	}
	hadHeader := connect.has("send-proxy") || usesServerOptions && options.has("check-send-proxy") || likeClients && sendsProxy
	h.noteCheckProxyHeader(cmp.Or(options["check-send-proxy"].at, c.at), hadHeader, sendsProxy && cmp.Or(c.Port, b.Port) == b.Port)

	names := []option{{c.at, connect.after("sni")}}
	if usesServerOptions && !connect.has("sni") {
		names[0] = options["check-sni"]
	}
	if !strings.EqualFold(options["verify"].value, "none") {
		c.CAFile = h.checkFile(options["ca-file"].at, options["ca-file"].value)
		names = append(names, options["verifyhost"])
	} else if cmp.Or(c.Port, b.Port) == config.APIServerPort {
		h.notes.add(Changed, options["verify"].at, "verify none is not kept: %s", whyVerified)
	}
	if !c.Type.UsesTLS() {
		names = nil
	}
	for _, name := range append(names, rules.host) {
		h.setServerName(&c, name.at, name.value)
	}
	c.CertFile = h.checkFile(options["crt"].at, options["crt"].value)
	c.KeyFile = c.CertFile
	return c
}

// noteCheckProxyHeader compares whether HAProxy's check sent the PROXY header, and whether cpvip's will.
func (h *haproxy) noteCheckProxyHeader(at place, before, now bool) {
	switch {
	case before && !now:
		h.notes.add(Warning, at, "the check no longer sends the PROXY header: cpvip sends it only with proxyProtocol, and only to the server's own port; "+
			"if the server requires the header, the check will fail")
	case now && !before:
		h.notes.add(Changed, at, "the check now sends the PROXY header, because it goes to the server's own port")
	}
}

func overTLS(plain config.CheckType) config.CheckType {
	if plain.UsesHTTP() {
		return config.CheckHTTPS
	}
	return config.CheckTLS
}

func (h *haproxy) readCheckRules(back *proxy) (c haproxyCheck) {
	c.Type = config.CheckTCP
	if d := back.setting("timeout check"); d != nil {
		c.Timeout, c.timeoutAt = h.duration(d.at, d.word(2), time.Millisecond), d.at
	}
	// Of several kinds, HAProxy uses the last.
	kind := back.setting(haproxyCheckOptions...)
	if kind == nil {
		return c
	}
	c.at = kind.at
	switch {
	case kind.is("option httpchk"):
		c.Type, c.connect = config.CheckHTTP, firstRule(back, "http-check connect")
		h.readRequest(&c, kind, firstRule(back, "http-check send"))
		if expect := firstRule(back, "http-check expect"); expect != nil {
			h.readExpectation(&c.check, expect.at, expect.lower(2) == "status", strings.Split(expect.word(3), ","))
		}
	case kind.is("option ssl-hello-chk"):
		c.Type = config.CheckTLS
		if request := back.setting("option httpchk"); request != nil {
			back.setting("http-check")
			h.notes.add(Dropped, request.at, "option httpchk had no effect, because option ssl-hello-chk after it replaced it")
		}
	case kind.is("option tcp-check"):
		c.connect = firstRule(back, "tcp-check connect")
	default:
		h.notes.add(Changed, kind.at, "%s becomes a check that the port accepts connections", kind.title())
	}
	for _, option := range []string{"addr", "via-socks4", "alpn", "proto"} {
		if c.connect.has(option) {
			h.notes.add(Warning, c.connect.at, "%s is left out: cpvip checks the server's own address directly, and uses HTTP/1.1", option)
		}
	}
	c.Port = h.checkPort(c.at, c.connect.after("port"))
	return c
}

// firstRule takes the first step of its kind in a check. Any later ones stay unused, and so get a note.
func firstRule(back *proxy, phrase string) *directive {
	rules := back.rules(phrase)
	if len(rules) == 0 {
		return nil
	}
	rules[0].used = true
	return rules[0]
}

// hostHeader finds the header that older files append to the version: HTTP/1.1\r\nHost:\ example.com.
var hostHeader = text.Pattern(`(?i)\r\nHost: *(\S+)`)

// readRequest reads "option httpchk" and "http-check send". Its notes quote no header, because one may hold a password.
func (h *haproxy) readRequest(c *haproxyCheck, request, send *directive) {
	c.Path, c.pathAt = cmp.Or(request.word(3), request.word(2), "/"), request.at
	method, version := "OPTIONS", strings.Join(request.from(4), " ")
	if request.word(3) != "" {
		method = request.word(2)
	}
	if match := hostHeader().FindStringSubmatch(version); match != nil {
		c.host, version = option{request.at, match[1]}, strings.Replace(version, match[0], "", 1)
	} else if host := request.word(5); host != "" && !strings.Contains(version, "\n") {
		c.host, version = option{request.at, host}, ""
	}
	hasMore := strings.Contains(version, ":")

	if send != nil {
		c.Path, c.pathAt, method = cmp.Or(send.after("uri"), send.after("uri-lf"), c.Path), send.at, cmp.Or(send.after("meth"), method)
		hasMore = hasMore || send.has("body") || send.has("body-lf")
		for i := range send.words {
			if send.lower(i) == "hdr" && send.lower(i+1) == "host" {
				c.host = option{send.at, send.word(i + 2)}
			} else if send.lower(i) == "hdr" {
				hasMore = true
			}
		}
	}
	if !strings.EqualFold(method, "GET") {
		h.notes.add(Changed, c.pathAt, "the check's method becomes GET")
	}
	if hasMore {
		h.notes.add(Dropped, c.pathAt, "the check's headers and body are left out, except Host; for a bearer token, set the check's tokenFile")
	}
}
