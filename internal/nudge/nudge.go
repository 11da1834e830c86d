// Package nudge tells a goroutine that there is something new to look at.
package nudge

// Signal receives once, however often it was raised since it last did.
type Signal chan struct{}

// New returns a Signal that is not raised.
func New() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
