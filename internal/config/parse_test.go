package config

import (
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	testSecret = "0123456789-not-for-any-log"
	threeLines = "vip: 192.0.2.100\npeers: [192.0.2.11, 192.0.2.12]\nsecret: " + testSecret + "\n"
)

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse("/etc/cpvip/cpvip.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v\nin:\n%s", err, text)
	}
	return c
}

func mustRead(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestThreeLinesAreAWholeControlPlane(t *testing.T) {
	vips := []netip.Addr{netip.MustParseAddr("192.0.2.100")}
	want := &Config{
		Path: "/etc/cpvip/cpvip.yaml", Version: 1, VIPs: vips,
		Peers: []string{"192.0.2.11", "192.0.2.12"}, Secrets: []Secret{testSecret},
		FailoverTime: 500 * time.Millisecond, ConflictCheck: ConflictAuto, Steering: SteeringAuto, GossipPort: 7640,
		HTTP: HTTP{Listen: []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:7641")}, NodePort: 7641},
		Log:  Log{Level: "info", Format: "auto"},
		Services: []Service{{
			Name: "kube-apiserver", Port: PortRange{6443, 6443}, Addresses: vips, BackendPort: 6443, Balance: LeastConn,
			Check: Check{Type: CheckHTTPS, Path: "/readyz", CAFile: KubeadmCA, Interval: time.Second, Timeout: time.Second, Rise: 2, Fall: 2},
		}},
	}
	got := mustParse(t, threeLines)
	if !reflect.DeepEqual(firstKeysOf(got.document()), firstKeysOf(want.document())) || got.Path != want.Path || !slices.Equal(got.Secrets, want.Secrets) {
		t.Errorf("got  %+v\nwant %+v", *got, *want)
	}
}

func TestDefaultCheckFollowsTheBackendsPort(t *testing.T) {
	for service, want := range map[string]string{
		"{port: 443, backendPort: 6443}":           "https /readyz " + KubeadmCA,
		"{port: 443, backends: [a:6443, b:6443]}":  "https /readyz " + KubeadmCA,
		"{port: 9345, check: {port: 6443}}":        "https /readyz " + KubeadmCA,
		"{port: 6443, check: {caFile: k3s.crt}}":   "https /readyz /etc/cpvip/k3s.crt",
		"{port: 6443, check: tls}":                 "tls " + KubeadmCA,
		"{port: 8443, check: https}":               "https /readyz",
		"{port: 6443, backendPort: 8443}":          "tcp",
		"{port: 6443, backends: [a, b:6444]}":      "tcp",
		"{port: 30000-32767, check: {port: 1025}}": "tcp",
		"{port: 30000-32767}":                      "none",
		"{port: 6443, check: false}":               "none",
	} {
		check := mustParse(t, threeLines+"services: ["+service+"]").Services[0].Check
		if got := strings.Join(strings.Fields(string(check.Type)+" "+check.Path+" "+check.CAFile), " "); got != want {
			t.Errorf("%s: got %q, want %q", service, got, want)
		}
	}
}

func TestBackendsTakeTheirPortFromTheService(t *testing.T) {
	for service, want := range map[string]string{
		`{port: 80, backends: [a, "b:81", "2001:db8::1"]}`:    "a:80 b:81 [2001:db8::1]:80",
		`{port: 80, backendPort: 30080, backends: [a, b:81]}`: "a:30080 b:81",
		`{port: 80-90, backends: [a, b:81, "[2001:db8::1]"]}`: "a b:81 2001:db8::1",
	} {
		var got []string
		for _, b := range mustParse(t, "services: ["+service+"]").Services[0].Backends {
			got = append(got, b.Address())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", service, got, want)
		}
	}
}

func TestOnePortOnTwoVIPsMakesTwoServices(t *testing.T) {
	c := mustParse(t, "vip: [192.0.2.100, 192.0.2.101]\nsecretFile: s\n"+
		"services: [{port: 443, address: 192.0.2.100}, {port: 443, address: 192.0.2.101}]")
	if a, b := c.Services[0].Name, c.Services[1].Name; a != "443" || b != "192.0.2.101:443" {
		t.Errorf("named %q and %q", a, b)
	}
}

func TestOtherSpellingsMeanTheSame(t *testing.T) {
	const base = "vip: 192.0.2.100\nsecretFile: s\n"
	for _, spellings := range [][]string{
		{"peers: [a.example, 192.0.2.1]", "peers: A.Example, 192.0.2.1,", "peers: a.example 192.0.2.1", `peers: ["a.example;::ffff:192.0.2.1"]`, "peers:\r\n- a.example \r\n- 192.0.2.1\r\n"},
		{"failoverTime: 1500ms", "failoverTime: 1.5 S", "failoverTime: '1.5 seconds'"},
		{"gossipPort: 7000", `gossipPort: "7000"`, "gossipPort: 7000.0", "gossipPort: 07000", "gossipPort: [7000]"},
		{"", "version: '1'", "version: v1", "interface:", "steering: AUTO", "conflictCheck: Auto", "http: {listen: 7641}", "http: {listen: 'localhost, node'}", "services: []", "...\n---\n"},
		{"http: {listen: off}", "http: {listen: false}", "http: {listen: []}", "http: OFF"},
		{"http: {listen: ':80'}", "http: {listen: '0.0.0.0:80'}", "http: {listen: '*:80'}"},
		{"log: {level: warn}", "log: WARNING"},
		{"services: [{port: 1-2}]", "services: [1 - 2]", "services: {port: 1\u20132}", "services: [{port: 1-2, idleTimeout: never, proxyProtocol: OFF, rebalance: No, address: 192.0.2.100/24}]"},
		{"services: [{port: 1, balance: roundrobin, proxyProtocol: v2, rebalance: true}]", "services: [{port: '1', balance: Round-Robin, proxyProtocol: 2, rebalance: 'YES'}]"},
		{"services: [{port: 1, backends: [a]}, {port: 2, backends: [a]}]", "services: [&s {port: 2, backends: a}, {<<: *s, port: 1}]"},
	} {
		want := mustParse(t, base+spellings[0])
		for _, spelling := range spellings[1:] {
			got := mustParse(t, "\ufeff"+base+spelling)
			if changes, _ := Diff(want, got); len(changes) > 0 || got.Hash() != want.Hash() {
				t.Errorf("%q differs from %q: %v", spelling, spellings[0], changes)
			}
		}
	}
}

func TestHashIgnoresSecretsAndTheFilesFolder(t *testing.T) {
	const rest = "vip: 192.0.2.100\nservices: [{port: 6443, check: {caFile: ca.crt}}]\n"
	here := mustParse(t, rest+"secret: "+testSecret)
	there, err := Parse("/srv/other.yaml", []byte(rest+"secretFile: /srv/secret"))
	if err != nil {
		t.Fatal(err)
	}
	if here.Hash() != there.Hash() {
		t.Errorf("hashes %s and %s differ", here.Hash(), there.Hash())
	}
	if members, listed := mustParse(t, "peers: [a]\nservices: [80]"), mustParse(t, "peers: [a]\nservices: [{port: 80, backends: a}]"); members.Hash() == listed.Hash() {
		t.Error("following the members hashes like a fixed list")
	}
}

func TestDiffNamesEachChangeAndWhatNeedsARestart(t *testing.T) {
	old := mustParse(t, threeLines+"services: [{name: api, port: 6443, backends: [a, b]}, {port: 80}]")
	next := mustParse(t, strings.Replace(threeLines, testSecret, testSecret+"2", 1)+
		"interface: eth1\nlog: {level: debug, format: json}\n"+
		"services: [{name: api, port: 6443, backends: [{address: b, weight: 2}, c], check: {fall: 3}}, {port: 443}]")
	changes, needRestart := Diff(old, next)
	want := []string{
		"interface: none -> eth1",
		"log.level: info -> debug",
		"log.format: auto -> json",
		"services[80]: removed",
		"services[api].backends: b:6443 now has weight 2 and backup false, added c:6443, removed a:6443",
		"services[api].check.fall: 2 -> 3",
		"services[443]: added on port 443",
		"secret: changed",
	}
	if !slices.Equal(changes.Lines(), want) {
		t.Errorf("changes:\n%s", strings.Join(changes.Lines(), "\n"))
	}
	if !slices.Equal(needRestart, []string{"interface", "log.format"}) {
		t.Errorf("need a restart: %v", needRestart)
	}
}

func TestFileWithoutConflictCheckKeepsItsHash(t *testing.T) {
	if got, want := mustParse(t, threeLines).Hash(), mustParse(t, threeLines+"\nconflictCheck: Neighbour").Hash(); got != want {
		t.Errorf("hash %s, want %s", got, want)
	}
}

func TestVIPPrefixLengthNeedsARestartAndKeepsTheHash(t *testing.T) {
	bare, prefixed := mustParse(t, threeLines), mustParse(t, strings.Replace(threeLines, ".100", ".100/29", 1))
	if want := []netip.Prefix{netip.MustParsePrefix("192.0.2.100/29")}; !slices.Equal(prefixed.VIPPrefixes, want) || bare.VIPPrefixes != nil {
		t.Errorf("prefixes %v and %v", prefixed.VIPPrefixes, bare.VIPPrefixes)
	}
	if bare.Hash() != prefixed.Hash() {
		t.Error("the prefix length changes the hash")
	}
	if _, needRestart := Diff(bare, prefixed); !slices.Equal(needRestart, []string{"vip"}) {
		t.Errorf("need a restart: %v", needRestart)
	}
}

func TestAPlainHTTPCheckTakesAServerName(t *testing.T) {
	if got := mustParse(t, threeLines+"services: [{port: 80, check: {type: http, serverName: a.example}}]").Services[0].Check.ServerName; got != "a.example" {
		t.Errorf("got %q", got)
	}
}
