package main

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cpvip/cpvip/test/bench/internal/report"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

const (
	idleClients = 9000
	// warmClients come first, so that what a proxy sets up once is not counted for each.
	warmClients = 100
	restPeriod  = 15 * time.Second
)

// The workloads.
const (
	upload      = "upload"
	download    = "download"
	roundTrips  = "roundtrips"
	latency     = "latency"
	connections = "connections"
	mixed       = "mixed"
	idle        = "idle"
	rest        = "rest"
	scale       = "scale"
	steering    = "steering"
	logging     = "logging"
	workers     = "workers"
	forwarding  = "direct"
)

var (
	peerWorkloads = []string{upload, download, roundTrips, latency, connections, mixed}

	loads = map[string]load{
		upload:      {Uploads: 4},
		download:    {Downloads: 4},
		roundTrips:  {Talkers: 64},
		latency:     {Talkers: 1},
		connections: {Callers: 16},
		mixed:       {Talkers: 1, Downloads: 4},
	}
)

// The variants of cpvip.
const (
	plainListener = "plain listener"
	crowded       = "640 connections"
	crowdedPeer   = "(nginx with 640 connections)"
	manyPorts     = "5,001 ports"
	manyBackends  = "100 backends"
	withLog       = "the connection log"
	byBPF         = "bpf steering"
	byNFTables    = "nftables steering"
)

// key names a series of samples.
type key struct{ workload, proxy string }

// results are all that was measured.
type results struct {
	peers    string
	proxies  []string
	series   map[key][]sample
	variants []comparison
	// idle is what each idle connection adds to a proxy.
	idle map[string]usage
	// rest is the most that any of three nodes used.
	rest *usage
	// workers is the largest share of a core that following adds to a node.
	workers *float64
	direct  *directResults
}

type usage struct{ resident, descriptors, core float64 }

// comparison is a variant of cpvip beside a plain one, in the same rounds.
type comparison struct {
	key
	samples, baseline []sample
}

// trial is one entry of each round.
type trial struct {
	key
	proxy *proxy
	load  load
}

func newTrial(workload string, p *proxy) trial {
	return trial{key{workload, p.name}, p, loads[workload]}
}

// interleave runs every trial once a round, forwards and backwards in turn, so
// that a slow spell of the machine or a trial's wake falls on all alike.
func (b *testbed) interleave(trials []trial) map[key][]sample {
	series := map[key][]sample{}
	trials = slices.Clone(trials)
	for round := range *rounds {
		report.Progress("%s: round %d of %d", trials[0].workload, round+1, *rounds)
		for _, t := range trials {
			series[t.key] = append(series[t.key], b.measure(t.proxy, t.load))
		}
		slices.Reverse(trials)
	}
	return series
}

func (r *results) measurePeers(t lab.TB) {
	b := newTestbed(t)
	r.peers = b.peerVersions()
	proxies := append([]*proxy{{name: noProxy, address: b.server(0)}}, b.contenders()...)
	for _, p := range proxies {
		r.proxies = append(r.proxies, p.name)
	}
	if chosen(idle) { // first, while no proxy has freed memory to reuse
		for _, p := range proxies[1:] {
			report.Progress("idle connections: %s", p.name)
			r.idle[p.name] = b.measureIdle(p)
		}
	}
	for _, workload := range slices.DeleteFunc(slices.Clone(peerWorkloads), func(w string) bool { return !chosen(w) }) {
		var trials []trial
		for _, p := range proxies {
			trials = append(trials, newTrial(workload, p))
		}
		maps.Copy(r.series, b.interleave(trials))
	}
}

func (b *testbed) measureIdle(p *proxy) usage {
	hold := func(clients int) (*lab.Process, lab.Usage) {
		process := b.client.Start(b.generator(p, load{Idlers: clients}))
		process.AwaitOutput("idle")
		return process, p.process.Usage()
	}
	first, before := hold(warmClients)
	others, after := hold(idleClients - warmClients)
	first.Kill()
	others.Kill()
	lab.Eventually(b.t, p.name+" lets its clients go", func() bool { return p.process.Usage().Descriptors < before.Descriptors })
	const added = idleClients - warmClients
	return usage{resident: float64(after.Resident-before.Resident) / added, descriptors: float64(after.Descriptors-before.Descriptors) / added}
}

// compare runs variants of cpvip beside a plain one, on the same workload.
func (r *results) compare(b *testbed, plain *proxy, variants ...trial) {
	baseline := newTrial(variants[0].workload, plain)
	series := b.interleave(append([]trial{baseline}, variants...))
	for _, v := range variants {
		r.variants = append(r.variants, comparison{v.key, series[v.key], series[baseline.key]})
	}
}

func (r *results) measureScale(t lab.TB) {
	b := newTestbed(t)
	plain := b.cpvip(plainListener, variant{})
	crowd := load{Talkers: 10 * loads[roundTrips].Talkers}
	r.compare(b, plain, trial{key{roundTrips, crowded}, plain, crowd})
	peer := b.nginx()
	r.compare(b, peer, trial{key{roundTrips, crowdedPeer}, peer, crowd})
	r.compare(b, plain,
		newTrial(connections, b.cpvip(manyPorts, variant{ports: rangePorts})),
		newTrial(connections, b.cpvip(manyBackends, variant{backends: backendPorts})))
}

func (r *results) measureSteering(t lab.TB) {
	b := newTestbed(t)
	plain := b.cpvip(plainListener, variant{})
	steered := []*proxy{b.cpvip(byNFTables, variant{steering: "nftables"})}
	if !lab.Rootless() {
		steered = append(steered, b.cpvip(byBPF, variant{steering: "bpf"}))
	}
	for _, workload := range []string{roundTrips, connections} {
		var trials []trial
		for _, p := range steered {
			trials = append(trials, newTrial(workload, p))
		}
		r.compare(b, plain, trials...)
	}
}

func (r *results) measureLogging(t lab.TB) {
	b := newTestbed(t)
	logged := b.cpvip(withLog, variant{logged: true})
	r.compare(b, b.cpvip(plainListener, variant{}), newTrial(connections, logged))
	if log := logged.process.Output(); !strings.Contains(log, `"closedBy"`) || strings.Contains(log, "were dropped") {
		t.Errorf("the log does not have every connection")
	}
}

func (r *results) measureRest(t lab.TB) {
	report.Progress("three nodes at rest")
	cluster := rig.Start(t, rig.Options{})
	var before []time.Duration
	for _, n := range cluster.Nodes {
		before = append(before, n.Daemon.Usage().CPU)
	}
	time.Sleep(restPeriod)
	r.rest = &usage{}
	for i, n := range cluster.Nodes {
		after := n.Daemon.Usage()
		r.rest.resident = max(r.rest.resident, float64(after.Resident))
		r.rest.core = max(r.rest.core, (after.CPU-before[i]).Seconds()/restPeriod.Seconds())
	}
}
