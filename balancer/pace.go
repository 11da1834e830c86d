package balancer

import "time"

// Being woken costs a loop about as much as relaying a message, and costs the
// core that wakes it as much again. So a crowded loop lets events gather, as a
// network card does. Any other answers at once.
const (
	// gather is the least time from one turn of a crowded loop to the next.
	gather = 150 * time.Microsecond
	// A loop is crowded while it serves crowd connections in each crowdWindow.
	// Fewer would wait for the loop rather than for one another.
	crowd       = 16
	crowdWindow = time.Millisecond
)

// pace tells whether a loop is crowded.
type pace struct {
	// served is how many connections have been active since then.
	since   time.Duration
	served  int
	crowded bool
}

// serve counts a connection, given when it was last active.
func (p *pace) serve(active time.Duration) {
	if active < p.since {
		p.served++
	}
}

func (p *pace) advance(now time.Duration) {
	if windows := int((now - p.since) / crowdWindow); windows > 0 {
		*p = pace{since: now, crowded: p.served >= windows*crowd}
	}
}

// rest is how long the loop is to let events gather after this turn.
func (l *loop) rest() time.Duration {
	if !l.pace.crowded || l.bulk.head != nil {
		return 0
	}
	return gather - (clock() - l.now)
}
