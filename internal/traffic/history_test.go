package traffic

import (
	"slices"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
)

func TestHistoryHasTheLastHourAcrossMovesAndRestarts(t *testing.T) {
	var h, restarted History
	now, total := time.Now(), uint64(0)
	record := func(h *History, source string) {
		now, total = now.Add(Interval), total+5000
		h.Record(now, source, []status.Service{{Name: "api", Connections: 7, Backends: []status.Backend{
			{Address: "a", BytesSent: total, Connections: 3}, {Address: "b", BytesReceived: 2 * total, Connections: 4},
		}}})
	}
	for range 500 {
		record(&h, "cp1")
	}
	total += 1 << 40 // another node's counters
	for range 10 {
		record(&h, "cp2")
	}
	for range 3 {
		record(&restarted, "cp2")
	}
	restarted.Backfill(h.Series(), now)

	series := restarted.Series()
	points := series[0].Points
	if len(series) != 3 || len(points) < 355 || len(points) > 362 || now.Sub(time.UnixMilli(points[0].Time)).Round(Interval) > Span || points[len(points)-1].Time != now.UnixMilli() {
		t.Fatalf("%d series, and %d points in the first", len(series), len(points))
	}
	if slices.ContainsFunc(points, func(p Point) bool { return p.Rate != 1500 || p.Connections != 7 }) || series[2].Points[0].Rate != 1000 {
		t.Errorf("got %v", series)
	}
}
