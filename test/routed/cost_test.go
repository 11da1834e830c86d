//go:build programs

package routed

import (
	"testing"
	"time"

	"github.com/cpvip/cpvip/test/internal/stats"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/racks"
	"github.com/cpvip/cpvip/test/rig"
)

// BenchmarkCost reports the holder's resident memory at rest, and how long a standby's daemon takes until it answers.
// To compare two builds, run the row "lan" with each as CPVIP_TEST_BINARY.
func BenchmarkCost(b *testing.B) {
	const rest = 3 * time.Second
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
					time.Sleep(rest)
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
