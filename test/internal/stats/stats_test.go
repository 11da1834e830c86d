package stats

import (
	"testing"
	"time"
)

func TestSummaries(t *testing.T) {
	samples := []float64{50, 10, 40, 20, 30}
	for name, test := range map[string]struct{ got, want float64 }{
		"median":        {Median(samples), 30},
		"even median":   {Median([]time.Duration{4 * time.Second, time.Second}).Seconds(), 2.5},
		"single":        {Quantile([]float64{7}, 0.99), 7},
		"largest":       {Quantile(samples, 1), 50},
		"spread":        {Spread([]float64{1, 3, 4, 5, 90}), 0.25},
		"ratio":         {Ratio([]float64{2, 20, 9}, []float64{1, 10, 1}), 2},
		"left unsorted": {samples[0], 50},
	} {
		if test.got != test.want {
			t.Errorf("%s: got %v, want %v", name, test.got, test.want)
		}
	}
}
