package health

import (
	"slices"
	"time"
)

// stateTracker applies Rise and Fall to the results of single checks.
type stateTracker struct {
	report Report
	// Each counts consecutive results.
	passes, unconfirmed, silences int
}

// update records a result, and reports whether the report changed.
func (t *stateTracker) update(result checkResult, o *Options, now time.Time) bool {
	before := t.report
	if state, settled := t.nextState(result, o); settled {
		if state != before.State {
			t.report.Since = now
		}
		t.report.State, t.report.Reason, t.report.Findings = state, result.reason, result.findings
	} else if before.State == Silent && result.state.Serving() {
		// Silent resets clients, so leave that state at once, without waiting for Rise.
		t.report.State, t.report.Reason, t.report.Since = Unready, "answers again, and has yet to pass enough checks", now
	} else if result.state == Unknown {
		t.report.Findings = result.findings
	}
	// One pass is not yet Ready, but stops the resets of clients. A lost packet changes nothing.
	noContact := result.state == Unknown || result.state == Silent
	t.report.Broken = t.report.State == Unready && (result.broken || noContact && before.Broken)
	t.report.Doubted = t.report.State.Serving() && t.passes == 0
	if result.certificate != nil {
		t.report.Certificate, t.report.Trusted = result.certificate, result.trusted
	}
	after := t.report
	return after.State != before.State || after.Reason != before.Reason || after.Broken != before.Broken || after.Doubted != before.Doubted ||
		after.Trusted != before.Trusted || !after.Certificate.Equal(before.Certificate) || !slices.Equal(after.Findings, before.Findings)
}

// nextState returns the state that the results so far prove, if they prove one.
func (t *stateTracker) nextState(result checkResult, o *Options) (State, bool) {
	if result.state == Unknown {
		return Unknown, false
	}
	t.passes = extend(t.passes, result.state.Serving())
	t.unconfirmed = extend(t.unconfirmed, result.unconfirmed)
	t.silences = extend(t.silences, result.state == Silent)

	current := t.report.State
	switch {
	case result.state.Serving():
		// A backend that never failed has nothing to prove.
		return result.state, current == Unknown || current.Serving() || t.passes >= o.Rise
	case result.state == Silent && t.silences < o.Fall:
		// Silent resets clients, so slow responses do not count toward it.
		return Unready, current.Serving() && t.unconfirmed >= o.Fall
	default:
		return result.state, !result.unconfirmed || t.unconfirmed >= o.Fall
	}
}

func extend(streak int, holds bool) int {
	if holds {
		return streak + 1
	}
	return 0
}
