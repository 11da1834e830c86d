//go:build programs

package routed

import (
	"flag"
	"path/filepath"
	"testing"
	"time"

	"github.com/cpvip/cpvip/test/internal/stats"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/racks"
	"github.com/cpvip/cpvip/test/rig"
)

var beside = flag.String("beside", "", "the absolute path of a cpvip without routed networks, for BenchmarkUnusedCost")

// restTime lets a daemon's memory settle.
const restTime = 3 * time.Second

// BenchmarkCost reports the holder's resident memory at rest, and how long a standby's daemon takes until it answers.
func BenchmarkCost(b *testing.B) {
	for _, row := range []struct {
		name  string
		start func(lab.TB) *rig.Cluster
	}{
		{"lan", func(t lab.TB) *rig.Cluster { return rig.Start(t, rig.Options{}) }},
		{"bgp", func(t lab.TB) *rig.Cluster { return racks.Start(t, racks.Options{BFD: true, FastBFD: true}).Cluster }},
	} {
		b.Run(row.name, func(b *testing.B) {
			var resident []int
			var starts []time.Duration
			for b.Loop() {
				lab.Check(b, lab.Run(func(t lab.TB) {
					c := row.start(t)
					time.Sleep(restTime)
					resident = append(resident, c.Nodes[0].Daemon.Usage().Resident)
					for node := range 6 {
						starts = append(starts, timeStart(t, c.Nodes[1+node%2]))
					}
				}))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(stats.Median(resident))/1e6, "resident-MB")
			b.ReportMetric(stats.Median(starts).Seconds()*1000, "start-ms")
		})
	}
}

// BenchmarkUnusedCost is the row "lan" for two builds, which take turns.
func BenchmarkUnusedCost(b *testing.B) {
	if *beside == "" {
		b.Skip("it needs -beside")
	}
	// Both run from the same file system, which affects both figures.
	programs := [2]string{rig.Binary(b), filepath.Join(b.TempDir(), "cpvip")}
	lab.Check(b, rig.CopyProgram(*beside, programs[1]))
	var resident [2][]int
	var starts [2][]time.Duration
	for b.Loop() {
		for build, program := range programs {
			lab.Check(b, lab.Run(func(t lab.TB) {
				c := rig.New(t, rig.Options{})
				for _, node := range c.Nodes {
					node.Program = program
				}
				c.StartWith(c.Nodes[0])
				time.Sleep(restTime)
				resident[build] = append(resident[build], c.Nodes[0].Daemon.Usage().Resident)
				for turn := build; turn < build+20; turn++ {
					c.Nodes[1].Program = programs[turn%2]
					starts[turn%2] = append(starts[turn%2], timeStart(t, c.Nodes[1]))
				}
			}))
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(stats.Median(resident[0])-stats.Median(resident[1]))/1e6, "more-resident-MB")
	b.ReportMetric(stats.Median(starts[0]).Seconds()*1000, "start-ms")
	b.ReportMetric(float64(stats.Median(starts[0]))/float64(stats.Median(starts[1])), "start-ratio")
}

// timeStart polls more often than the rig does.
func timeStart(t lab.TB, node *rig.Node) time.Duration {
	node.Stop()
	began := time.Now()
	node.Launch()
	for _, err := node.TryStatus(); err != nil; _, err = node.TryStatus() {
		if time.Sleep(time.Millisecond); time.Since(began) > lab.Patience {
			t.Fatalf("%s does not start: %v", node.Name, err)
		}
	}
	return time.Since(began)
}
