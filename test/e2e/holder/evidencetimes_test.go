package holder

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// outage returns how long a client that connects every 5 ms goes unanswered, when a fault moves the VIP.
func outage(c *rig.Cluster, holder *rig.Node, fault func()) time.Duration {
	probe := c.Probe()
	// A fault can come at any moment between two of cpvip's own probes.
	time.Sleep(rand.N(time.Second))
	fault()
	c.AwaitHolder(holder)
	probe.AwaitAnswer()
	c.AwaitServing()
	return probe.Stop().LongestSilence
}

// BenchmarkEvidenceFirewall reports the time from the shutting of the holder's
// port until a standby's status names it, and until clients are served again.
func BenchmarkEvidenceFirewall(b *testing.B) {
	var statuses, outages []time.Duration
	rig.Repeat(b, func(t lab.TB) {
		c, holder := startBehindFirewalls(t, rig.Options{})
		outages = append(outages, outage(c, holder, func() {
			holder.FilterInput(lab.Filter{Open: gossipOnly})
			shut := time.Now()
			c.Nodes[2].AwaitStatus("it names the port", func(s status.Status) bool {
				return strings.Contains(rig.Warning(s, "service-unreachable")+rig.Warning(s, "cannot-serve"), "6443")
			})
			statuses = append(statuses, time.Since(shut))
		}))
	})
	rig.ReportTimes(b, "status", statuses, 3*time.Second)
	rig.ReportTimes(b, "outage", outages, 5*time.Second)
}

// BenchmarkEvidenceVPN reports the outage when the holder answers ARP and no IP.
func BenchmarkEvidenceVPN(b *testing.B) {
	for _, size := range slices.Sorted(maps.Keys(sizes)) {
		benchmarkOutage(b, size, 5*time.Second, func(t lab.TB) time.Duration {
			c := rig.New(t, rig.Options{Nodes: sizes[size]})
			holder := startHealthy(c)
			return outage(c, holder, func() { holder.StartVPN() })
		})
	}
}

// BenchmarkEvidenceSuccession reports the outage when the VIP must pass over a node that reaches no backend.
func BenchmarkEvidenceSuccession(b *testing.B) {
	for _, way := range slices.Sorted(maps.Keys(departures)) {
		benchmarkOutage(b, way, time.Second, func(t lab.TB) time.Duration {
			c, holder, useless := startWithUselessNext(t, 3)
			// That node would accept connections too, so it is an error here and not a short outage.
			return outage(c, holder, func() {
				if departures[way](holder); c.AwaitHolder(holder) == useless {
					t.Fatalf("%s took the VIP, though it reaches no backend", useless)
				}
			})
		})
	}
}

// BenchmarkEvidenceProbes reports the outage when the holder dies on a network that interferes with probes.
func BenchmarkEvidenceProbes(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(networks)) {
		benchmarkOutage(b, name, 2*time.Second, func(t lab.TB) time.Duration {
			c, holder := networks[name].start(t)
			return outage(c, holder, holder.PowerOff)
		})
	}
}

func benchmarkOutage(b *testing.B, name string, limit time.Duration, trial func(lab.TB) time.Duration) {
	b.Run(name, func(b *testing.B) {
		var outages []time.Duration
		rig.Repeat(b, func(t lab.TB) { outages = append(outages, trial(t)) })
		rig.ReportTimes(b, "outage", outages, limit)
	})
}

// BenchmarkEvidenceFlapping reports how often the VIP is taken while its first
// holder fails ten times, and the share of a client's connections that fail.
func BenchmarkEvidenceFlapping(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(flaps)) {
		b.Run(name, func(b *testing.B) {
			var moves []int
			var failures, tries int
			rig.Repeat(b, func(t lab.TB) {
				c := rig.New(t, rig.Options{})
				flapping := startHealthy(c)
				probe, before := c.Probe(), countClaims(c)
				for range 10 {
					flaps[name](flapping)
				}
				report := probe.Stop()
				moves = append(moves, countClaims(c)-before)
				failures, tries = failures+report.Failures, tries+report.Failures+report.Answers
			})
			b.ReportMetric(float64(slices.Max(moves)), "worst-moves")
			b.ReportMetric(100*float64(failures)/float64(tries), "failed-%")
			if slices.ContainsFunc(moves, func(n int) bool { return n != 1 }) {
				b.Errorf("the VIP moved %v times, and should move once in each trial", moves)
			}
		})
	}
}
