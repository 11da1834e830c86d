package main

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

const (
	proxyCore, loadCore = 0, 1

	frontPort  = 10000
	rangePorts = 5001
)

// The contenders.
const (
	noProxy      = "no proxy"
	haproxyPlain = "HAProxy"
	haproxyTuned = "HAProxy, tuned"
	nginx        = "nginx"
	cpvip        = "cpvip"
)

// testbed is a LAN with a client, a backend, and a host for each proxy.
type testbed struct {
	t               lab.TB
	lan             *lab.LAN
	client, backend *lab.Host
	hosts           int
	duration        time.Duration
}

// proxy is a running contender.
type proxy struct {
	name    string
	address netip.AddrPort
	ports   int
	// process is nil for no proxy.
	process *lab.Process
	host    *lab.Host
}

func newTestbed(t lab.TB) *testbed {
	b := &testbed{t: t, lan: lab.New(t), duration: *duration}
	b.client, b.backend = b.host(), b.backendHost()
	return b
}

func (b *testbed) backendHost() *lab.Host {
	h := b.host()
	h.Start(b.self(backendRole), lab.OnCPU(loadCore)).AwaitOutput("listening")
	return h
}

func (b *testbed) host() *lab.Host {
	b.hosts++
	h := b.lan.Host(fmt.Sprint("host", b.hosts), fmt.Sprint("192.0.2.", 10+b.hosts))
	// Otherwise each round would pay for the closed connections of the last.
	h.Sysctl("net/ipv4/tcp_max_tw_buckets", "0")
	// The one algorithm that any host allows. BBR's pacing would be measured too.
	h.Sysctl("net/ipv4/tcp_congestion_control", "reno")
	return h
}

func (b *testbed) self(role string) []string {
	path, err := os.Executable()
	lab.Check(b.t, err)
	return []string{path, role}
}

func (b *testbed) server(i int) netip.AddrPort {
	return netip.AddrPortFrom(b.backend.IP, uint16(firstBackendPort+i))
}

// start runs a proxy, whose config file is the last argument, and waits until it relays.
func (b *testbed) start(name string, h *lab.Host, ip netip.Addr, config string, argv ...string) *proxy {
	process := h.Start(append(argv, h.WriteFile("/etc/proxy.conf", config)), lab.OnCPU(proxyCore))
	p := &proxy{name: name, address: netip.AddrPortFrom(ip, frontPort), process: process, host: h}
	lab.Eventually(b.t, name+" relays", func() bool {
		c, err := b.client.Dial("tcp", p.address.String())
		if err != nil {
			return false
		}
		defer c.Close()
		_ = c.SetDeadline(time.Now().Add(time.Second))
		return roundTrip(c, newMessage(wantEcho)) == nil
	})
	return p
}

// contenders starts cpvip, its peers, and the other builds that were asked for.
func (b *testbed) contenders() []*proxy {
	proxies := []*proxy{
		b.haproxy(haproxyPlain, "", ""),
		b.tunedHAProxy(),
		b.nginx(),
		b.cpvip(cpvip, variant{}),
	}
	for _, path := range otherBuilds {
		proxies = append(proxies, b.cpvip(path, variant{binary: path}))
	}
	return proxies
}

func haproxyPath(t lab.TB) string { return lab.Program(t, "haproxy", "apt-get install haproxy") }

func nginxPath(t lab.TB) string {
	return lab.Program(t, "nginx", "apt-get install nginx libnginx-mod-stream")
}

func (b *testbed) tunedHAProxy() *proxy {
	return b.haproxy(haproxyTuned, "tune.pipesize 1048576", "option splice-request\n  option splice-response")
}

func (b *testbed) haproxy(name, global, defaults string) *proxy {
	h := b.host()
	return b.start(name, h, h.IP, fmt.Sprintf(`global
  maxconn %d
  maxpipes 200
  nbthread 1
  %s
defaults
  mode tcp
  timeout connect 5s
  timeout client 1h
  timeout server 1h
  %s
listen bench
  bind %s:%d
  balance leastconn
  server one %s check
`, idleClients+100, global, defaults, h.IP, frontPort, b.server(0)), haproxyPath(b.t), "-db", "-f")
}

func (b *testbed) nginx() *proxy {
	h := b.host()
	return b.start(nginx, h, h.IP, fmt.Sprintf(`load_module /usr/lib/nginx/modules/ngx_stream_module.so;
daemon off;
master_process off;
pid /run/nginx.pid;
worker_rlimit_nofile %[1]d;
events { worker_connections %[1]d; }
stream {
  upstream bench { least_conn; server %s; }
  server { listen %s:%d backlog=4096; proxy_pass bench; proxy_timeout 1h; }
}
`, 2*idleClients+200, b.server(0), h.IP, frontPort), nginxPath(b.t), "-e", "stderr", "-c")
}

// variant is how a cpvip differs from the one that meets the peers.
type variant struct {
	binary, steering string
	ports, backends  int
	logged           bool
}

func (b *testbed) cpvip(name string, v variant) *proxy {
	h := b.host()
	ip, config := h.IP, ""
	if v.steering != "" {
		ip = netip.AddrFrom4([4]byte{192, 0, 2, byte(100 + b.hosts)})
		config = fmt.Sprintf("vip: %s\npeers: [%s]\nsecret: %s\nsteering: %s\n", ip, h.IP, rig.Secret, v.steering)
	}
	ports := fmt.Sprint(frontPort)
	if v.ports > 1 {
		ports += fmt.Sprint("-", frontPort+v.ports-1)
	}
	var backends []string
	for i := range max(v.backends, 1) {
		backends = append(backends, b.server(i).String())
	}
	config += fmt.Sprintf("services:\n  - name: bench\n    address: %s\n    port: %s\n    backends: [%s]\n    check: {type: tcp}\n", ip, ports, strings.Join(backends, ", "))
	if v.logged {
		config += "log: {connections: true}\n"
	}
	if v.binary == "" {
		v.binary = rig.Binary(b.t)
	}
	p := b.start(name, h, ip, config, v.binary, "run", "--config")
	p.ports = v.ports
	return p
}

// generator says how to run the clients of one measurement.
func (b *testbed) generator(p *proxy, l load) (argv []string, core, input lab.Option) {
	j := job{load: l, Target: p.address, Ports: p.ports, Cores: runtime.NumCPU(), Duration: b.duration}
	if p.process != nil {
		j.PID = p.process.PID()
	}
	encoded, err := json.Marshal(j)
	lab.Check(b.t, err)
	return b.self(loadRole), lab.OnCPU(loadCore), lab.Stdin(string(encoded))
}

func (b *testbed) measure(p *proxy, l load) (s sample) {
	result := b.client.Run(b.generator(p, l))
	if err := json.Unmarshal([]byte(result.Stdout), &s); err != nil || s.Operations == 0 {
		b.t.Fatalf("%+v through %s failed: %s%s", l, p.name, result.Stdout, result.Stderr)
	}
	return s
}

func (b *testbed) peerVersions() string {
	version := func(path string) string {
		result := b.client.Run([]string{path, "-v"})
		return regexp.MustCompile(`\d+\.\d+\.\d+`).FindString(result.Stdout + result.Stderr)
	}
	return fmt.Sprintf("HAProxy %s, nginx %s", version(haproxyPath(b.t)), version(nginxPath(b.t)))
}
