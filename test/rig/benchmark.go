package rig

import (
	"slices"
	"testing"
	"time"

	"github.com/cpvip/cpvip/test/internal/stats"
	"github.com/cpvip/cpvip/test/lab"
)

// Repeat runs each trial in a lab of its own, so that none shares the machine with the clusters before it.
func Repeat(b *testing.B, trial func(lab.TB)) {
	for range b.N {
		lab.Check(b, lab.Run(trial))
	}
	b.ReportMetric(0, "ns/op")
}

// ReportTimes reports the median and the worst, which must be within limit.
func ReportTimes(b *testing.B, name string, times []time.Duration, limit time.Duration) {
	worst := slices.Max(times)
	b.ReportMetric(float64(stats.Median(times).Milliseconds()), name+"-ms")
	b.ReportMetric(float64(worst.Milliseconds()), "worst-"+name+"-ms")
	if worst > limit {
		b.Errorf("the worst %s took %v, and should take at most %v", name, worst, limit)
	}
}
