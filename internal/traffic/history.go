// Package traffic keeps the last hour's rates and connection counts, for the status page.
package traffic

import (
	"slices"
	"sync"
	"time"

	"github.com/cpvip/cpvip/internal/status"
)

const (
	// Interval is the time between two points.
	Interval = 10 * time.Second
	// Span is how long a point is kept.
	Span = time.Hour
	// maxSeries bounds the memory. The services come first, and then their backends.
	maxSeries = 64
)

// Series is the traffic of a service, or of one of its backends. It is a format between releases.
type Series struct {
	Service string `json:"service"`
	Backend string `json:"backend,omitempty"`
	// Points are oldest first.
	Points []Point `json:"points"`
}

// Point is the traffic in the interval that ends at Time, which is in Unix milliseconds.
type Point struct {
	Time int64 `json:"time"`
	// Rate is in bytes a second, in both directions together.
	Rate        uint64 `json:"rate"`
	Connections int    `json:"connections"`
}

type key struct{ service, backend string }

// History is empty in its zero value, and safe for concurrent use.
type History struct {
	mu     sync.Mutex
	series []Series
	// totals are the backends' byte counts at the time recorded, as the node source had them.
	totals   map[key]uint64
	recorded time.Time
	source   string
}

// Record adds a point for each service and backend, and drops those that are no longer there.
func (h *History) Record(now time.Time, source string, services []status.Service) {
	h.mu.Lock()
	defer h.mu.Unlock()
	totals, seconds := map[key]uint64{}, now.Sub(h.recorded).Seconds()
	var whole, parts []Series
	for _, service := range services {
		sum := Point{Time: now.UnixMilli(), Connections: service.Connections}
		for _, b := range service.Backends {
			k, point := key{service.Name, b.Address}, Point{Time: sum.Time, Connections: b.Connections}
			totals[k] = b.BytesSent + b.BytesReceived
			if before, known := h.totals[k]; known && totals[k] >= before {
				point.Rate = uint64(float64(totals[k]-before) / seconds)
			}
			sum.Rate, parts = sum.Rate+point.Rate, append(parts, Series{k.service, k.backend, []Point{point}})
		}
		whole = append(whole, Series{Service: service.Name, Points: []Point{sum}})
	}
	// Each node counts its own totals, so there is no rate across a move of the VIP.
	if h.totals != nil && source == h.source && seconds > 0 {
		next := slices.Concat(whole, parts)
		next = next[:min(len(next), maxSeries)]
		for i := range next {
			next[i].Points = append(recent(pointsOf(h.series, next[i]), now), next[i].Points...)
		}
		h.series = next
	}
	h.totals, h.recorded, h.source = totals, now, source
}

// Backfill adds another history's points from before this one began.
func (h *History) Backfill(other []Series, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	next := slices.Clone(other[:min(len(other), maxSeries)])
	for i := range next {
		own := pointsOf(h.series, next[i])
		earlier := slices.DeleteFunc(recent(next[i].Points, now), func(p Point) bool { return len(own) > 0 && p.Time >= own[0].Time })
		next[i].Points = slices.Concat(earlier, own)
	}
	for _, series := range h.series {
		if pointsOf(next, series) == nil && len(next) < maxSeries {
			next = append(next, series)
		}
	}
	h.series = next
}

// Series returns the history. The caller must not modify it.
func (h *History) Series() []Series {
	h.mu.Lock()
	defer h.mu.Unlock()
	return append([]Series{}, h.series...)
}

func pointsOf(all []Series, like Series) []Point {
	for _, series := range all {
		if series.Service == like.Service && series.Backend == like.Backend {
			return series.Points
		}
	}
	return nil
}

// recent returns a copy of the points within Span. It leaves out those that a clock's step has put in the future.
func recent(points []Point, now time.Time) []Point {
	points = slices.Clone(points[max(0, len(points)-int(Span/Interval)):])
	return slices.DeleteFunc(points, func(p Point) bool { return p.Time > now.UnixMilli() || p.Time < now.Add(-Span).UnixMilli() })
}
