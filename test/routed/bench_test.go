//go:build programs

package routed

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/cpvip/cpvip/test/internal/stats"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/racks"
	"github.com/cpvip/cpvip/test/rig"
)

const defaultHoldTime = 9 * time.Second

// measure runs each trial in a lab of its own. It reports the median and the worst, which must be within limit.
func measure(b *testing.B, limit time.Duration, trial func(lab.TB) time.Duration) {
	var times []time.Duration
	for b.Loop() {
		lab.Check(b, lab.Run(func(t lab.TB) { times = append(times, trial(t)) }))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(stats.Median(times).Milliseconds()), "median-ms")
	b.ReportMetric(float64(slices.Max(times).Milliseconds()), "worst-ms")
	if worst := slices.Max(times); worst > limit {
		b.Errorf("the worst took %v, and should take at most %v", worst, limit)
	}
}

// BenchmarkOutage reports the longest time in which a client that connects every 5 ms gets no answer. There
// is one client behind BIRD and one behind FRR, and the worse of the two counts.
func BenchmarkOutage(b *testing.B) {
	die := func(n *racks.Network) { n.PowerOff(n.Nodes[0]) }
	stop := func(n *racks.Network) { n.Nodes[0].Stop() }
	withBFD := racks.Options{Routers: birdAndFRR, BFD: true, FastBFD: true}
	for _, row := range []struct {
		name    string
		start   func(lab.TB, racks.Options) *racks.Network
		options racks.Options
		fault   func(*racks.Network)
		limit   time.Duration
	}{
		{"bgp/death-with-BFD", racks.Start, withBFD, die, time.Second},
		{"bgp/death-without-BFD", racks.Start, racks.Options{Routers: birdAndFRR}, die, defaultHoldTime},
		{"bgp/death-without-BFD-of-two-nodes", racks.Start, racks.Options{Routers: birdAndFRR, Nodes: 2}, die, defaultHoldTime},
		{"bgp/killed-daemon", racks.Start, withBFD, func(n *racks.Network) { n.Nodes[0].Kill() }, time.Second},
		{"bgp/planned-stop", racks.Start, withBFD, stop, 200 * time.Millisecond},
		{"route/death-with-BFD", startWithOwnBIRD, withBFD, die, time.Second},
		{"route/killed-daemon", startWithOwnBIRD, withBFD, func(n *racks.Network) { n.Nodes[0].Kill() }, 5 * time.Second},
		{"route/planned-stop", startWithOwnBIRD, withBFD, stop, 200 * time.Millisecond},
	} {
		b.Run(row.name, func(b *testing.B) {
			measure(b, row.limit, func(t lab.TB) (longest time.Duration) {
				n := row.start(t, row.options)
				var probes []*rig.Probe
				for _, client := range n.Clients {
					probes = append(probes, rig.ProbeConnects(t, client, n.Endpoint()))
				}
				time.Sleep(rand.N(time.Second))
				row.fault(n)
				n.AwaitRoutedAway(n.Nodes[0])
				for _, probe := range probes {
					probe.AwaitAnswer()
				}
				awaitServed(n)
				for _, probe := range probes {
					longest = max(longest, probe.Stop().LongestSilence)
				}
				return longest
			})
		})
	}
}

// BenchmarkWaking reports the time from the holder's death until an idle client has been reset.
func BenchmarkWaking(b *testing.B) {
	for _, row := range []struct {
		name  string
		bfd   bool
		open  func(*racks.Network) *rig.Watch
		limit time.Duration
	}{
		{"remote-with-BFD", true, openRemoteWatch, time.Second},
		{"remote-without-BFD", false, openRemoteWatch, defaultHoldTime},
		// Its own node relays it, to the holder's server.
		{"on-a-standby", true, func(n *racks.Network) *rig.Watch { return n.OpenWatchOn(n.Nodes[0], n.Nodes[2].Host) }, 5 * time.Second},
	} {
		b.Run(row.name, func(b *testing.B) {
			measure(b, row.limit, func(t lab.TB) time.Duration {
				n := racks.Start(t, racks.Options{Routers: birdAndFRR, BFD: row.bfd, FastBFD: true})
				watch := row.open(n)
				time.Sleep(rand.N(time.Second))
				died := time.Now()
				n.PowerOff(n.Nodes[0])
				lab.Eventually(t, "the idle client is reset", func() bool { return !watch.Open() })
				return watch.EndedAt().Sub(died)
			})
		})
	}
}

func openRemoteWatch(n *racks.Network) *rig.Watch { return openKnownWatch(n, n.Clients[1], n.Nodes[1]) }

// BenchmarkFullTable has a router send the holder a million routes, three times over, and drop the session in between.
// It reports the slowest round trip through the relay meanwhile, and how much the daemon's memory has grown.
func BenchmarkFullTable(b *testing.B) {
	const table, rounds, memoryLimit = 1_000_000, 3, 8 << 20
	grown := 0
	measure(b, 200*time.Millisecond, func(t lab.TB) time.Duration {
		n := racks.New(t, racks.Options{Extra: "services: [{port: 7000}]"})
		holder, router := n.Nodes[0], n.Routers[1]
		for _, node := range n.Nodes {
			rig.ServeStreams(t, node.Host, ":7000")
		}
		router.Table = table
		n.StartRouters()
		n.StartNodes()
		streams := rig.OpenStreams(t, n.Client, racks.VIP.String()+":7000", rig.Load{Chatty: 4})
		before := holder.Daemon.Usage().Resident
		router.Birdc("disable cp1")
		router.Neighbor("cp1").Export = true
		router.Reload()
		streams.LongestStall()
		for range rounds {
			router.Birdc("enable cp1")
			awaitTable(t, router, table)
			grown = max(grown, holder.Daemon.Usage().Resident-before)
			router.Birdc("disable cp1")
		}
		defer streams.Finish()
		return streams.LongestStall()
	})
	b.ReportMetric(float64(grown)/(1<<20), "grown-MiB")
	if grown > memoryLimit {
		b.Errorf("the daemon's memory grew by %d bytes", grown)
	}
}
