package health

import (
	"testing"
	"time"
)

// Overload builds up gradually: a slightly slow handshake already uses up the idle connection.
func TestBackendCountsAsAliveUntilThereIsANewIdleConnection(t *testing.T) {
	t.Parallel()
	s := serve(t, apiserverCertificate(nil))
	p := newBackendChecker(must(NewChecker(Options{Type: TLS, Timeout: patient})), s.Backend)
	t.Cleanup(func() { p.close(func() {}) })
	checkWithin := func(timeout time.Duration, want State) checkResult {
		t.Helper()
		p.checker.options.Timeout = timeout
		s.frozen.Store(want != Ready)
		result, _ := checkConnected(t, p)
		if result.state != want {
			t.Fatalf("got %v %q, want %v", result.state, result.reason, want)
		}
		return result
	}
	p.stalled.noteAlive()
	checkWithin(patient, Ready)
	checkWithin(200*time.Millisecond, Unready)

	if !p.renewIdleConn(t.Context(), checkWithin(patient, Ready)) || p.stalled.recentlyAlive() {
		t.Error("there is no new idle connection, or a frozen backend would still count as alive")
	}
}
