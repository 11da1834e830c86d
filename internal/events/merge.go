package events

import (
	"slices"
	"time"
)

// mergeWindow is how far apart two records of one change may be. It covers
// the nodes' different ways of noticing, and clocks that are a little off.
const mergeWindow = 20 * time.Second

// Event is one thing that happened.
type Event struct {
	Time time.Time `json:"time"`
	// Node is the one that did it, or saw it first.
	Node    string `json:"node"`
	Message string `json:"message"`
	// AlsoSeenBy names the other nodes that recorded it.
	AlsoSeenBy []string `json:"alsoSeenBy,omitempty"`
}

// change is an event, and what decides which records belong to it.
type change struct {
	Event
	Topic
}

// Merge turns records, oldest first, into events.
func Merge(records []Record) []Event {
	var changes []*change
	bySubject := map[string][]*change{}
	for _, r := range records {
		earlier := bySubject[r.Subject]
		switch same := findSame(earlier, r); {
		case same != nil:
			same.add(r)
		case r.Initial && !r.Firsthand && len(earlier) > 0 && earlier[len(earlier)-1].State == r.State:
			// A daemon has started, and found things as they were.
		default:
			c := &change{Event{Time: r.Time, Node: r.Node, Message: r.Message}, r.Topic}
			if changes = append(changes, c); r.Subject != "" {
				bySubject[r.Subject] = append(earlier, c)
			}
		}
	}
	merged := make([]Event, len(changes))
	for i, c := range changes {
		merged[i] = c.Event
	}
	return merged
}

// findSame returns the earliest recent change that r could be about. That is never
// one before the last that its node has seen, so a repeated change stays two events.
func findSame(earlier []*change, r Record) (same *change) {
	for _, c := range slices.Backward(earlier) {
		if r.Time.Sub(c.Time) > mergeWindow {
			break
		}
		seen := c.Node == r.Node || slices.Contains(c.AlsoSeenBy, r.Node)
		if c.State == r.State && (!c.Firsthand || !r.Firsthand) && (!seen || same == nil) {
			same = c
		}
		if seen {
			break
		}
	}
	return same
}

func (c *change) add(r Record) {
	witness := r.Node
	if r.Firsthand {
		witness, c.Node, c.Message, c.Firsthand = c.Node, r.Node, r.Message, true
	}
	c.AlsoSeenBy = slices.DeleteFunc(append(c.AlsoSeenBy, witness), func(node string) bool { return node == c.Node })
	slices.Sort(c.AlsoSeenBy)
	c.AlsoSeenBy = slices.Compact(c.AlsoSeenBy)
}
