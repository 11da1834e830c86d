package config

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/internal/text"
)

func problemsOf(t *testing.T, text string) []Problem {
	t.Helper()
	_, err := Parse("f.yaml", []byte(text))
	refused, ok := errors.AsType[*Error](err)
	if !ok {
		t.Fatalf("got %v, want problems in:\n%.500s", err, text)
	}
	return refused.Problems
}

// wrongFiles each have one problem. A leading "+" stands for threeLines, and a
// leading "-" for those and "services:".
var wrongFiles = []struct {
	text       string
	line       int
	cause, fix string
}{
	{"# nothing\n", 1, "no settings", "cpvip init"},
	{"log: debug", 1, "nothing to balance", "add vip"},
	{"[a, b]", 1, "should be a mapping", "key: value"},
	{"+---\nvip: 192.0.2.7", 5, "second YAML document", "---"},
	{"+future: 1\nversion: 2\nsteering: magic", 5, "has version 2", "upgrade cpvip"},
	{"+version: 0", 4, "not a version", "write 1"},

	{"+failover_time: 1s", 4, `unknown key "failover_time"`, `"failoverTime"`},
	{"+setering: bpf", 4, "unknown key", `"steering"`},
	{"+vpi: 192.0.2.7", 4, "unknown key", `did you mean "vip"`},
	{"-- {port: 1, check: tpc}", 5, "unknown value", `did you mean "tcp"`},
	{"-- {port: 1, idleTimeout: 1ms}", 5, "too short", "10ms or more, or never"},
	{"+version: 2\n" + strings.Repeat("future: 1\n", 2*maxProblems), 4, "has version 2", "upgrade cpvip"},
	{"+nodes: [a]", 4, "unknown key", `"peers"`},
	{"+backends: [a]", 4, "unknown key", "under services[]"},
	{"+log.level: info", 4, "unknown key", "under log"},
	{"+zzzzzz: 1", 4, "unknown key", "one of version, vip"},
	{"+vip: 192.0.2.7", 4, "already set on line 1", "remove one"},
	{"-- port: 1\n  bakcends: [a]", 6, "unknown key", `"backends"`},
	{"-- port: 1\n  gossipPort: 2", 6, "unknown key", "top level"},
	{"-- {port: 1, backends: [{address: a, port: 2}]}", 5, "unknown key", "host:port"},

	{"+http:\n\tlisten: off", 5, "tab", "spaces"},
	{"+log:\n  level: info\n format: json", 6, "not valid YAML", "line it up"},
	{"+interface: [a\nsteering: bpf", 4, "not closed", "bracket"},
	{"+interface: 'a\nsteering: bpf", 4, "quote is not closed", "closing quote"},
	{"+interface:eth0\nsteering: bpf", 4, "no space after the colon", "key: value"},
	{"+interface = eth0\nsteering: bpf", 4, `"="`, "key: value"},
	{"+interface: {{ iface }}", 4, "keys of its own", "template"},
	{"+interface: ${IFACE}", 4, "not the name of an interface", "eth0"},
	{"-- port: 1\n  backends:\n  - [2001:db8::1]:80", 7, "IPv6", "quotes"},

	{"vip:\npeers: [a]", 1, "no value", "remove the key"},
	{"secretFile: s\nvip: 192.0.2.300", 2, `"192.0.2.300" is not an IP address`, "192.0.2.10"},
	{"secretFile: s\nvip: 192.0.2.010", 2, "not an IP address", "leading zeros"},
	{"secretFile: s\nvip: 192.0.2.1:6443", 2, "not an IP address", "leave out the port"},
	{"secretFile: s\nvip: 192.0.2.0/24", 2, "first or the last", "free address"},
	{"secretFile: s\nvip: 224.0.0.18", 2, "not a unicast", "free address"},
	{"secretFile: s\nvip: 0.0.0.0", 2, "not a unicast", "free address"},
	{"secretFile: s\nvip: [192.0.2.1, 192.0.2.1/24]", 2, "listed twice", "remove"},
	{"secretFile: s\nvip: 192.0.2.1\npeers:\n- a\n- 192.0.2.1", 5, "is the VIP", "own addresses"},
	{"peers: [192.0.2.1O]", 1, "neither an IP address nor a host name", "node1.example.com"},
	{"peers: [192.0.2]", 1, "not an IP address", "192.0.2.10"},
	{"peers: [a:6443]", 1, "has a port", "backendPort"},

	{"peers: [a]\nvip: 192.0.2.1", 2, "needs a secret", "secretFile"},
	{"vip: 192.0.2.1\nsecret: short", 2, "fewer than 16", "cpvip init"},
	{"vip: 192.0.2.1\nsecret: #0123456789abcdef", 2, "empty", "single quotes"},
	{"+secretFile: s", 4, "secret is set too", "keep one"},

	{"+failoverTime: 500", 4, "no unit", `"500ms" or "500s"`},
	{"+failoverTime: 99ms", 4, "too short", "100ms or more"},
	{"+failoverTime: 0,5s", 4, "not a length of time", "1.5s"},
	{"+steering: nftable", 4, "unknown value", `did you mean "nftables"`},
	{"+gossipPort: 7640.5", 4, "not a whole number", "digits"},
	{"+gossipPort: 7639", 4, "needs port 7641", "another port"},
	{"+http: {listen: ':7640'}", 4, "gossip", "another port"},
	{"+http: {listen: '192.0.2.100:80'}", 4, "on the VIP", "node:7641"},
	{"+http: {listen: [':80', '127.0.0.1:80']}", 4, "earlier entry", "remove"},

	{"-- name: api", 5, "no port", "port: 6443"},
	{"-- port: 65536", 5, "not a port", "65535"},
	{"-- port: 80,443", 5, "several ports", "a service for each"},
	{"-- port: [80, 443]", 5, "one port or one range", "a service for each"},
	{"-- port: 90-80", 5, "ends before it starts", "80-90"},
	{"-- port: 80-90\n- port: 90", 6, `overlaps port 80-90 of the service "80-90"`, "another port"},
	{"-- port: 7640", 5, "for gossip", "gossipPort"},
	{"-- port: 7641", 5, "status and metrics", "http.listen"},
	{"-- port: 7642-8000", 5, "nftables steering", "gossipPort"},
	{"-- {name: a, port: 1}\n- {name: a, port: 2}", 6, `named "a"`, "name of its own"},
	{"-- {name: \"a\\e[2J\", port: 1}", 5, "control or invisible", "remove"},
	{"```yaml\npeers: [a]\n```", 1, "Markdown", "remove"},
	{"-- {port: 1, rebalance: maybe}", 5, "neither true nor false", "true or false"},
	{"-- {port: 1, maxConnections: 1.000}", 5, "not a whole number", "digits"},
	{"-- {port: 1, address: 0.0.0.0}", 5, "port that its backend needs", "remove address"},
	{"-- port: 1\n  backends:\n  # - a", 6, "no value", "remove the key"},
	{"-- port: 1\n  backends:\n  - a\n  - 192.0.2.100:2", 8, "is the VIP", "own addresses"},
	{"-- {port: 1, backends: [a, A:1]}", 5, "a:1 is listed twice", "weight"},
	{"-- {port: 1, backends: [a backup]}", 5, "neither an IP address", "node1"},
	{"-- {port: 1, backends: ['https://a:1']}", 5, "URL", "without the scheme"},
	{"-- {port: 1, backends: [{address: a, weight: 257}]}", 5, "from 1 to 256", "range"},
	{"-- {port: 1, check: {path: /x}}", 5, "type tcp does not use", "https or http"},
	{"-- {port: 1, check: {serverName: a}}", 5, "type tcp does not use", "https, http or tls"},
	{"-- {port: 6443, check: {path: readyz}}", 5, "not the path", "slash"},
	{"-- {port: 6443, check: {certFile: c}}", 5, "go together", "set both"},
	{"-- {port: 6443, check: {caFile: ~/ca}}", 5, "not expanded", "whole path"},
	{"-- {port: 1-2, check: tcp}", 5, "no one port", "check's port"},
	{"-- {port: 1, forwarding: dierct}", 5, "unknown value", `did you mean "direct"`},
	{"-- {port: 1, forwarding: direct, proxyProtocol: v2}", 5, "no PROXY header", "remove this key, or remove forwarding"},
	{"-- {port: 1, forwarding: direct, idleTimeout: 1m}", 5, "cannot close it", "in the server"},
	{"-- {port: 1, forwarding: local, maxConnections: 9}", 5, "cannot refuse them", "in the server"},
	{"-- {port: 1, forwarding: direct, follow: [a]}", 5, "own nodes", "remove this key"},
	{"-- {port: 1, forwarding: direct, address: 127.0.0.1}", 5, "VIPs only", "only VIPs"},
	{"-- {port: 1-2, forwarding: direct}", 5, "cannot be a range", "a service for each"},
	{"-" + directServices(MaxDirectPorts+1), 5 + MaxDirectPorts, "at most 64", "fewer"},
	{"-- {port: 1, forwarding: local, backends: [a]}", 5, "holder's own server", "remove this key"},
	{"-- {port: 1, forwarding: local, backendPort: 2}", 5, "port that they ask for", "the service's port"},
	{"-- {port: 1, forwarding: local, balance: source}", 5, "nothing is balanced", "remove this key"},
	{"-- {port: 1, forwarding: local, rebalance: true}", 5, "nothing is balanced", "remove this key"},
	{"services:\n- {port: 1, backends: [a], forwarding: direct}", 2, "needs a vip", "add a vip"},
	{"services:\n- port: 1", 2, "no backends", "peers"},
	{"services:\n- {port: 1, backends: [localhost]}", 2, "service itself", "another address"},
	{"peers: [192.0.2.1]\nservices:\n- {port: 1, address: 192.0.2.1}", 3, "service itself", "another address"},
}

func directServices(count int) (text string) {
	for port := range count {
		text += fmt.Sprintf("- {port: %d, forwarding: direct}\n", 1+port)
	}
	return text
}

func expand(text string) string {
	if rest, ok := strings.CutPrefix(text, "+"); ok {
		return threeLines + rest
	}
	if rest, ok := strings.CutPrefix(text, "-"); ok {
		return threeLines + "services:\n" + rest
	}
	return text
}

func TestEachProblemHasItsLineCauseAndFix(t *testing.T) {
	for _, wrong := range wrongFiles {
		problems := problemsOf(t, expand(wrong.text))
		p := problems[0]
		if len(problems) != 1 || p.Line != wrong.line || !strings.Contains(p.Cause, wrong.cause) || !strings.Contains(p.Fix, wrong.fix) {
			t.Errorf("%q:\n got %v\nwant line %d, %q, %q", wrong.text, problems, wrong.line, wrong.cause, wrong.fix)
		}
	}
}

func TestAllProblemsComeAtOnceInOrder(t *testing.T) {
	_, err := Parse("f.yaml", []byte("services:\r\n- port: x\r\n# comment\r\nvip: 192.0.2.1\r\npeer: a\r\n"))
	const want = `f.yaml:2: services[0].port: "x" is not a port or a range
  fix: write a number from 1 to 65535, or two such as 30000-32767
f.yaml:4: vip: a VIP needs a secret, and there is none
  fix: add secret (16 characters or more, the same on every node) or secretFile; "cpvip init" prints a new one
f.yaml:5: unknown key "peer"
  fix: did you mean "peers"?`
	if fmt.Sprint(err) != want {
		t.Errorf("got:\n%v\nwant:\n%s", err, want)
	}
}

func TestAMissingFileSaysHowToMakeOne(t *testing.T) {
	_, err := Load(t.TempDir() + "/cpvip.yaml")
	if _, ok := errors.AsType[*Error](err); !ok || !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "cpvip init") {
		t.Errorf("got %v", err)
	}
}

func numbered(count int, format string) string {
	entries := make([]string, count)
	for i := range entries {
		entries[i] = fmt.Sprintf(format, i+1)
	}
	return "[" + strings.Join(entries, ", ") + "]"
}

func TestLimitsAreExact(t *testing.T) {
	for limit, file := range map[int]func(count int) string{
		MaxVIPs:     func(n int) string { return "secretFile: s\nvip: " + numbered(n, "2001:db8::%d") },
		MaxIPv4VIPs: func(n int) string { return "secretFile: s\nvip: " + numbered(n, "192.0.2.%d") },
		MaxPeers:    func(n int) string { return "peers: " + strings.Trim(numbered(n, "node%d"), "[]") },
		MaxServices: func(n int) string { return "peers: [a]\nservices: " + numbered(n, "{port: %d}") },
		MaxBackends: func(n int) string { return "services: [{port: 1, backends: " + numbered(n, "node%d") + "}]" },
	} {
		mustParse(t, file(limit))
		if got := problemsOf(t, file(limit+1)); len(got) != 1 || !strings.HasSuffix(got[0].Cause, fmt.Sprint("the limit is ", limit)) {
			t.Errorf("one over %d: %v", limit, got)
		}
	}
}

// oversizedFiles are keyed by what their refusal says.
func oversizedFiles() map[string]string {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	return map[string]string{
		"limit of 1 MiB":     threeLines + strings.Repeat("#", text.MaxFileSize),
		"limit of 32 MiB":    laughs,
		"deeper than":        "vip: " + strings.Repeat("[", text.MaxFileSize/2),
		"limit of 32 levels": "vip: " + strings.Repeat("[", 40) + strings.Repeat("]", 40),
		"refers to itself":   "http: &a {<<: *a}",
		"stopped after 100":  strings.Repeat("nonsense: 1\n", 20_000),
	}
}

func TestOversizedFilesAreRefused(t *testing.T) {
	for want, text := range oversizedFiles() {
		if _, err := Parse("f.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %.200v, want %q", err, want)
		}
	}
}

func BenchmarkRefusal(b *testing.B) {
	files := oversizedFiles()
	files["longest list"] = "peers: [" + strings.Repeat("a,", text.MaxFileSize/2-10) + "]"
	for name, text := range files {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := Parse("f.yaml", []byte(text)); err == nil {
					b.Fatal("accepted")
				}
			}
		})
	}
}

var quotedText = regexp.MustCompile(`"(\\.|[^"\\])*"`)

func FuzzParse(f *testing.F) {
	f.Add(mustRead(f, "testdata/version1.yaml"))
	for _, wrong := range wrongFiles {
		f.Add(expand(wrong.text))
	}
	internals := regexp.MustCompile(`netip|strconv|unmarshal|!!|%!|[\x00-\x09\x0b-\x1f\x7f]`)
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Parse("/f.yaml", []byte(text))
		if err != nil {
			for _, p := range problemsOf(t, text) {
				if p.Cause == "" || p.Fix == "" || internals.MatchString(quotedText.ReplaceAllString(p.Cause+p.Fix, "")) {
					t.Fatalf("a poor message: %q", p)
				}
			}
			return
		}
		// What is accepted can be written out, and then means the same.
		c.VIPPrefixes = nil // They are not written out.
		d := *c
		if len(c.Secrets) > 0 {
			d.SecretFile = "/secret"
		}
		if changes, _ := Diff(c, mustParse(t, string(encode(t, &d)))); len(changes) > 0 && len(c.Secrets) == 0 {
			t.Fatalf("written out, it changes: %v", changes)
		}
	})
}
