package forwarding

import (
	"math"
	"testing"
	"time"
)

func TestLoadEstimate(t *testing.T) {
	type step struct {
		after                   time.Duration
		counted, reported, want int32
	}
	const soon = stepInterval
	for name, steps := range map[string][]step{
		"reports lag behind a burst":         {{0, 0, 0, 0}, {soon, 5, 0, 5}, {soon, 9, 2, 9}, {soon, 12, 7, 12}, {soon, 12, 12, 12}, {reportLag, 12, 12, 12}},
		"reports lag behind closing clients": {{0, 9, 9, 9}, {soon, 4, 9, 4}, {soon, 0, 6, 0}, {soon, 0, 0, 0}},
		"an earlier holder's clients":        {{0, 0, 40, 40}, {soon, 3, 40, 43}, {soon, 3, 13, 16}, {reportLag, 3, 13, 13}},
		"the server resets its clients":      {{0, 30, 30, 30}, {soon, 30, 0, 0}, {soon, 32, 0, 2}},
		"the same, just after a burst":       {{0, 0, 0, 0}, {soon, 30, 30, 30}, {soon, 30, 0, 30}, {reportLag, 30, 0, 0}},
		"handshakes that never end":          {{0, 0, 4, 4}, {soon, 500, 4, 504}, {reportLag, 500, 4, 4}},
		"the daemon stalls in a burst":       {{0, 0, 0, 0}, {2 * reportLag, 8, 6, 8}},
		"the kernel's count wraps":           {{0, math.MaxInt32 - 1, 7, 7}, {soon, math.MinInt32 + 1, 7, 10}, {reportLag, math.MinInt32 + 1, 7, 7}},
	} {
		var estimate loadEstimate
		now := time.Now()
		for i, s := range steps {
			now = now.Add(s.after)
			if got := estimate.update(now, s.counted, now, s.reported) + s.counted; got != s.want {
				t.Errorf("%s, step %d: got %d, want %d", name, i, got, s.want)
			}
		}
	}
}

func TestAnOldReportUndoesNoClient(t *testing.T) {
	var estimate loadEstimate
	heard := time.Now()
	for counted := range int32(30) {
		if base := estimate.update(heard.Add(time.Duration(counted)*stepInterval), counted, heard, 5); base != 5 {
			t.Fatalf("after %d clients, the base is %d", counted, base)
		}
	}
}
