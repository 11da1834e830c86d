package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/cpvip/cpvip/test/bench/internal/report"
	"github.com/cpvip/cpvip/test/internal/stats"
)

// metric is a figure drawn from each sample of a workload.
type metric struct {
	workload, title string
	value           func(sample) float64
	// more means that more is better.
	more bool
}

const mebibyte = 1 << 20

func throughput(s sample) float64 { return s.Bytes / mebibyte / s.Seconds }
func cpuPerGiB(s sample) float64  { return s.CPUSeconds * 1e3 / (s.Bytes / (1 << 30)) }
func cpuEach(s sample) float64    { return s.CPUSeconds * 1e6 / s.Operations }
func thousands(s sample) float64  { return s.Operations / s.Seconds / 1e3 }
func median(s sample) float64     { return s.Median.Seconds() * 1e6 }
func slow(s sample) float64       { return s.Slow.Seconds() * 1e6 }

var (
	uploadRate    = metric{upload, "Bulk to the backend, 4 streams, MiB/s", throughput, true}
	downloadRate  = metric{download, "Bulk to the client, 4 streams, MiB/s", throughput, true}
	roundTripCPU  = metric{roundTrips, "Round trips, 64 connections, µs of CPU each", cpuEach, false}
	medianLatency = metric{latency, "One connection, median round trip, µs", median, false}
	slowLatency   = metric{latency, "One connection, 99th percentile, µs", slow, false}
	connectionCPU = metric{connections, "New connections, µs of CPU each", cpuEach, false}
	mixedLatency  = metric{mixed, "Beside 4 bulk streams, 99th percentile, µs", slow, false}

	metrics = []metric{
		uploadRate, {upload, "… ms of CPU a GiB", cpuPerGiB, false},
		downloadRate, {download, "… ms of CPU a GiB", cpuPerGiB, false},
		roundTripCPU, {roundTrips, "… thousands a second", thousands, true},
		medianLatency, slowLatency,
		connectionCPU, {connections, "… thousands a second", thousands, true},
		mixedLatency, {mixed, "… the streams' MiB/s", throughput, true},
	}
)

// target bounds cpvip's figure, as a multiple of the best of some peers'.
type target struct {
	metric
	peers []string
	bound float64
}

var (
	allPeers = []string{haproxyPlain, haproxyTuned, nginx}

	targets = []target{
		{uploadRate, []string{haproxyPlain}, 1.8}, {uploadRate, []string{haproxyTuned}, 1},
		{downloadRate, []string{haproxyPlain}, 1.8}, {downloadRate, []string{haproxyTuned}, 1},
		{roundTripCPU, allPeers, 1},
		{medianLatency, allPeers, 1.05}, {slowLatency, allPeers, 1.05},
		{connectionCPU, []string{haproxyPlain, haproxyTuned}, 1}, {connectionCPU, []string{nginx}, 1.05},
		{mixedLatency, []string{haproxyTuned}, 1},
	}
)

const (
	scaleBound = 1.15
	logBound   = 1.1
	notMet     = "**no**"
)

func each(samples []sample, value func(sample) float64) []float64 {
	values := make([]float64, len(samples))
	for i, s := range samples {
		values[i] = value(s)
	}
	return values
}

func (r *results) values(m metric, proxy string) []float64 {
	return each(r.series[key{m.workload, proxy}], m.value)
}

func number(x float64) string {
	if x >= 100 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.1f", x)
}

func summary(values []float64) string {
	if stats.Median(values) == 0 {
		return ""
	}
	return fmt.Sprintf("%s ±%.0f%%", number(stats.Median(values)), 100*stats.Spread(values))
}

func (r *results) markdown() string {
	var page strings.Builder
	fmt.Fprintf(&page, "%s; %s. Medians of %d rounds of %v, ± half the interquartile range.\n", report.Machine(), r.peers, *rounds, *duration)
	for _, rows := range [][][]string{r.peerRows(), r.variantRows(), r.direct.rows(), r.targetRows()} {
		if len(rows) > 1 {
			page.WriteString("\n" + report.Table(rows))
		}
	}
	return page.String()
}

func (r *results) peerRows() [][]string {
	rows := [][]string{append([]string{"Work"}, r.proxies...)}
	add := func(title string, cell func(proxy string) string) {
		row := []string{title}
		for _, proxy := range r.proxies {
			row = append(row, cell(proxy))
		}
		rows = append(rows, row)
	}
	for _, m := range metrics {
		if chosen(m.workload) {
			add(m.title, func(proxy string) string { return summary(r.values(m, proxy)) })
		}
	}
	if chosen(idle) {
		add("9,000 idle connections, bytes and descriptors each", func(proxy string) string {
			if proxy == noProxy {
				return ""
			}
			return fmt.Sprintf("%.0f, %.1f", r.idle[proxy].resident, r.idle[proxy].descriptors)
		})
	}
	return rows
}

func (c comparison) ratio() float64 {
	return stats.Ratio(each(c.samples, cpuEach), each(c.baseline, cpuEach))
}

func (r *results) variantRows() [][]string {
	rows := [][]string{{"cpvip with", "µs of CPU for a", "With it", "Plain", "Ratio"}}
	operation := map[string]string{roundTrips: "round trip", connections: "new connection"}
	for _, c := range r.variants {
		rows = append(rows, []string{c.proxy, operation[c.workload], summary(each(c.samples, cpuEach)), summary(each(c.baseline, cpuEach)), fmt.Sprintf("%.2f", c.ratio())})
	}
	return rows
}

func (r *results) targetRows() [][]string {
	rows := [][]string{{"Goal", "Bound", "cpvip", "Met"}}
	add := func(title string, value, bound float64, more bool) {
		relation, met := "≤", value <= bound
		if more {
			relation, met = "≥", value >= bound
		}
		rows = append(rows, []string{title, fmt.Sprint(relation, " ", bound), fmt.Sprintf("%.3g", value), map[bool]string{true: "yes", false: notMet}[met]})
	}
	for _, t := range targets {
		if chosen(t.workload) {
			peer := r.best(t.metric, t.peers)
			add(t.title+", over "+peer, stats.Ratio(r.values(t.metric, cpvip), r.values(t.metric, peer)), t.bound, t.more)
		}
	}
	for _, c := range r.variants {
		if slices.Contains([]string{crowded, manyPorts, manyBackends}, c.proxy) {
			add("CPU with "+c.proxy+", over plain", c.ratio(), scaleBound, false)
		} else if c.proxy == withLog {
			add("CPU with "+c.proxy+", over plain", c.ratio(), logBound, false)
		}
	}
	if chosen(idle) {
		add("Bytes for an idle connection", r.idle[cpvip].resident, 512, false)
		// A health check's socket comes and goes among the 18,000.
		add("Descriptors for an idle connection", math.Round(r.idle[cpvip].descriptors*100)/100, 2, false)
	}
	if r.direct != nil {
		for _, t := range directTargets {
			add("Direct: "+t.title+", over "+noProxy, stats.Ratio(r.direct.values(t.metric, forwardedDirectly), r.direct.values(t.metric, noProxy)), t.bound, t.more)
		}
	}
	if r.workers != nil {
		add("5,000 workers, the most % of a core that they add to a node", *r.workers*100, 5, false)
	}
	if r.rest != nil {
		add("Three nodes at rest, the most resident MB", r.rest.resident/1e6, 30, false)
		add("Three nodes at rest, the most % of a core", r.rest.core*100, 1, false)
	}
	return rows
}

func (r *results) best(m metric, proxies []string) string {
	byMedian := func(a, b string) int { return cmp.Compare(stats.Median(r.values(m, a)), stats.Median(r.values(m, b))) }
	if m.more {
		return slices.MaxFunc(proxies, byMedian)
	}
	return slices.MinFunc(proxies, byMedian)
}
