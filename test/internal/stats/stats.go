// Package stats summarizes the samples of tests and benchmarks. It works on numbers
// and on durations, and never reorders or changes them. There must be at least one.
package stats

import (
	"math"
	"slices"
)

// Number is a count, a ratio or a time.Duration.
type Number interface{ ~float64 | ~int64 | ~int }

// Quantile returns the value below which a fraction q of the samples lie,
// interpolating between the two nearest.
func Quantile[N Number](samples []N, q float64) N {
	sorted := slices.Sorted(slices.Values(samples))
	position := q * float64(len(sorted)-1)
	below, above := sorted[int(position)], sorted[int(math.Ceil(position))]
	return below + N(float64(above-below)*(position-math.Floor(position)))
}

// Median returns the middle sample, or the mean of the middle two.
func Median[N Number](samples []N) N { return Quantile(samples, 0.5) }

// Spread returns half the interquartile range, as a fraction of the median.
func Spread[N Number](samples []N) float64 {
	return float64(Quantile(samples, 0.75)-Quantile(samples, 0.25)) / 2 / float64(Median(samples))
}

// Ratio returns the median of a[i]/b[i]. For interleaved rounds that cancels
// the noise which the two had in common.
func Ratio[N Number](a, b []N) float64 {
	ratios := make([]float64, len(a))
	for i := range a {
		ratios[i] = float64(a[i]) / float64(b[i])
	}
	return Median(ratios)
}
