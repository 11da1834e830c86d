package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"time"

	"github.com/prometheus/procfs"

	"github.com/cpvip/cpvip/internal/direct"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

const (
	forwardedDirectly = "cpvip, direct"
	withNAT           = "no proxy, with NAT rules"
	// The kernel reports idle time in steps of 10 ms, so these measurements last longer.
	directStretch = 2
)

func machineCPUEach(s sample) float64 { return s.MachineSeconds * 1e6 / s.Operations }

var directTargets = []target{
	{metric: uploadRate, bound: 0.9}, {metric: downloadRate, bound: 0.9},
	{metric: metric{roundTrips, "Round trips, 64 connections, µs of the machine's CPU each", machineCPUEach, false}, bound: 1.2},
	{metric: metric{connections, "New connections, µs of the machine's CPU each", machineCPUEach, false}, bound: 1.2},
}

// directResults have rounds of their own, in which the whole machine's CPU time is what counts.
type directResults struct {
	proxies []string
	series  map[key][]sample
}

func (r *results) measureDirect(t lab.TB) {
	if err := direct.Check(); err != nil {
		t.Logf("no direct forwarding: %v", err)
		return
	}
	b := newTestbed(t)
	b.duration *= directStretch
	// Every Kubernetes node has such rules, and so pays for connection tracking with or without cpvip.
	tracked := b.backendHost()
	tracked.Behind("pod", lab.Masquerade)
	proxies := []*proxy{
		{name: noProxy, address: b.server(0)}, {name: withNAT, address: netip.AddrPortFrom(tracked.IP, firstBackendPort)},
		b.tunedHAProxy(), b.cpvip(cpvip, variant{}), b.directCluster(),
	}
	r.direct = &directResults{series: map[key][]sample{}}
	for _, p := range proxies {
		r.direct.proxies = append(r.direct.proxies, p.name)
	}
	for _, goal := range directTargets {
		var trials []trial
		for _, p := range proxies {
			trials = append(trials, newTrial(goal.workload, p))
		}
		maps.Copy(r.direct.series, b.interleave(trials))
	}
	b.requireNothingRelayed(proxies[len(proxies)-1])
}

// directCluster has two nodes. The backend is on the one without the VIP, so every packet of a client is sent on.
func (b *testbed) directCluster() *proxy {
	holder, node := b.host(), b.backendHost()
	vip, server := netip.MustParseAddr("192.0.2.100"), netip.AddrPortFrom(node.IP, firstBackendPort)
	config := fmt.Sprintf("vip: %s\npeers: [%s, %s]\nsecret: %s\nservices: [{name: bench, port: %d, backends: [%s], forwarding: direct, check: tcp}]\n",
		vip, holder.IP, node.IP, rig.Secret, frontPort, server)
	// With more capabilities than the unit has, the kernel would leave out its barriers against speculation.
	start := func(h *lab.Host) *lab.Process {
		return h.Start([]string{rig.Binary(b.t), "run", "--config", h.WriteFile("/etc/proxy.conf", config)}, lab.OnCPU(proxyCore), rig.AsUnit())
	}
	p := &proxy{name: forwardedDirectly, address: netip.AddrPortFrom(vip, frontPort), process: start(holder), host: holder}
	p.process.AwaitOutput("took the VIP")
	start(node)
	lab.Eventually(b.t, "the backend is reached directly", func() bool { return b.status(p).Services[0].Backends[0].Forwarding == "direct" })
	return p
}

func (b *testbed) status(p *proxy) (s status.Status) {
	lab.Check(b.t, json.Unmarshal([]byte(p.host.Run([]string{rig.Binary(b.t), "status", "-o", "json"}).Stdout), &s))
	return s
}

// requireNothingRelayed keeps a fallback from being measured in its place.
func (b *testbed) requireNothingRelayed(p *proxy) {
	if s := b.status(p); s.Counters.SplicedBytes > 0 || len(s.Warnings) > 0 {
		b.t.Errorf("some clients were relayed: %d bytes, %+v", s.Counters.SplicedBytes, s.Warnings)
	}
}

func (d *directResults) values(m metric, proxy string) []float64 {
	return each(d.series[key{m.workload, proxy}], m.value)
}

func (d *directResults) rows() [][]string {
	if d == nil {
		return nil
	}
	rows := [][]string{append([]string{"Direct forwarding"}, d.proxies...)}
	for _, goal := range directTargets {
		row := []string{goal.title}
		for _, proxy := range d.proxies {
			row = append(row, summary(d.values(goal.metric, proxy)))
		}
		rows = append(rows, row)
	}
	return rows
}

// idleTime is what all cores together have not used, or were not given.
func idleTime() time.Duration {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		panic(err)
	}
	stat, err := fs.Stat()
	if err != nil {
		panic(err)
	}
	return time.Duration((stat.CPUTotal.Idle + stat.CPUTotal.Iowait + stat.CPUTotal.Steal) * float64(time.Second))
}
