package balancer

import (
	"testing"
	"time"
)

func TestOnlyManyConnectionsAtOnceCrowdALoop(t *testing.T) {
	for _, test := range []struct {
		name        string
		connections int
		// gap separates the messages, which the connections send in turn.
		gap     time.Duration
		crowded bool
	}{
		{"one that never pauses", 1, time.Microsecond, false},
		{"a few that never pause", crowd - 1, time.Microsecond, false},
		{"a crowd", crowd, time.Microsecond, true},
		{"many, often", 1000, crowdWindow / crowd / 2, true},
		{"many, seldom", 1000, crowdWindow / crowd * 2, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			var p pace
			active := make([]time.Duration, test.connections)
			now := time.Second
			for i := range 10_000 {
				now += test.gap
				p.advance(now)
				p.serve(active[i%len(active)])
				active[i%len(active)] = now
			}
			if p.crowded != test.crowded {
				t.Errorf("crowded is %v", p.crowded)
			}
			if p.advance(now + time.Second); p.crowded {
				t.Error("it is still crowded after a quiet second")
			}
		})
	}
}
