package lab

import "time"

// Patience bounds every wait for something that must happen. It is long, so
// that a busy machine fails no test; it is never a claim about speed.
const Patience = 30 * time.Second

const (
	firstPoll = time.Millisecond
	lastPoll  = 50 * time.Millisecond
)

// Eventually waits until condition holds, and fails the test after [Patience].
func Eventually(t TB, what string, condition func() bool) {
	t.Helper()
	Within(t, Patience, what, condition)
}

// Within waits until condition holds, and fails the test after limit.
func Within(t TB, limit time.Duration, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for pause := firstPoll; ; pause = min(2*pause, lastPoll) {
		late := time.Now().After(deadline)
		if condition() {
			return
		}
		if late {
			t.Fatalf("waited %v in vain: %s", limit, what)
		}
		time.Sleep(pause)
	}
}

// Consistently fails the test unless condition holds for the whole period.
func Consistently(t TB, period time.Duration, what string, condition func() bool) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(lastPoll / 2) {
		elapsed := time.Since(start)
		if !condition() {
			t.Fatalf("no longer true after %v: %s", elapsed.Round(time.Millisecond), what)
		}
		if elapsed >= period {
			return
		}
	}
}
