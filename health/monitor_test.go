package health

import (
	"context"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

func TestRiseAndFall(t *testing.T) {
	t.Parallel()
	observations := map[rune]checkResult{
		'R': {state: Ready}, 'V': {state: Unverified}, '5': {state: Unready}, 'X': {state: Refusing},
		'l': {state: Unready, unconfirmed: true}, 's': {state: Silent, unconfirmed: true}, '?': {},
	}
	for _, c := range []struct{ story, result, want string }{
		{"the first pass counts at once", "R", "R"},
		{"a 500 counts at once, a recovery takes two", "R5RR", "RUUR"},
		{"so does a refusal", "RXRXRR", "RXXXXR"},
		{"one silence is forgiven", "RsRsR", "RRRRR"},
		{"two are not, but one answer ends the silence", "RssRR", "RRSUR"},
		{"also at the start", "ss", "?S"},
		{"lateness never adds up to silence", "Rllsls", "RRUUUU"},
		{"but adds up with it to unready", "Rlss", "RRUS"},
		{"a first start", "XVV5RR", "XXVUUR"},
		{"credentials come and go", "VRV", "VRV"},
		{"a check that could not be made counts for nothing", "R???s?s", "RRRRRRS"},
	} {
		var v stateTracker
		var got strings.Builder
		for _, letter := range c.result {
			v.update(observations[letter], &Options{Rise: 2, Fall: 2}, time.Now())
			got.WriteByte("?RVUXS"[v.report.State])
		}
		if got.String() != c.want {
			t.Errorf("%s: %s gave %s, want %s", c.story, c.result, got.String(), c.want)
		}
	}
}

func TestThousandChecksLeaveNoTraceInEitherLog(t *testing.T) {
	t.Parallel()
	ca := newCA("kubernetes")
	for name, c := range map[string]struct {
		kind  Type
		trust string
	}{
		"trusted":        {HTTPS, certificatePEM(ca)},
		"untrusted":      {HTTPS, certificatePEM(newCA("other"))},
		"only handshake": {TLS, certificatePEM(newCA("other"))},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := serve(t, apiserverCertificate(ca))
			var changes atomic.Int64
			watch(t, Options{Type: c.kind, CAFile: fileWith(t, c.trust), Interval: time.Microsecond, Timeout: patient}, s.Backend, func() { changes.Add(1) })
			eventually(t, "enough checks", func() bool { return s.requests.Load() >= 1000 || s.accepted.Load() >= 200 })
			if lines := s.errorLines.Load(); lines != 0 || changes.Load() != 1 {
				t.Errorf("%d lines in the backend's log and %d changes, want 0 and 1", lines, changes.Load())
			}
			if c.kind == HTTPS && s.accepted.Load() > 20 {
				t.Errorf("%d connections: they are not kept", s.accepted.Load())
			}
		})
	}
}

// lateListener has its port, and accepts nothing until it is opened.
type lateListener struct {
	net.Listener
	opened <-chan struct{}
}

func (l lateListener) Accept() (net.Conn, error) {
	<-l.opened
	return l.Listener.Accept()
}

// checkConnected checks a backend that has its port. On a busy machine a short timeout can
// pass during the connect, before there is a handshake, so such a check is repeated.
func checkConnected(t *testing.T, p *backendChecker) (result checkResult, repeats int64) {
	t.Helper()
	eventually(t, "a connect in time", func() bool {
		result = p.check(t.Context(), true)
		connected := result.state != Silent || result.stalled
		if !connected {
			repeats++
		}
		return connected
	})
	return result, repeats
}

func TestBackendThatBindsLongBeforeItAcceptsLogsNothing(t *testing.T) {
	t.Parallel()
	starting, started := context.WithCancel(t.Context())
	defer started()
	s := serve(t, apiserverCertificate(nil), func(l net.Listener) net.Listener { return lateListener{l, starting.Done()} })
	p := newBackendChecker(must(NewChecker(Options{Type: HTTPS, Timeout: 50 * time.Millisecond})), s.Backend)
	t.Cleanup(func() { p.close(func() {}) })
	const checks = 20
	var abandoned int64
	for range checks {
		result, repeats := checkConnected(t, p)
		if abandoned += repeats; result.state != Silent {
			t.Fatalf("got %v %q", result.state, result.reason)
		}
	}
	if stalled := p.stalled.count.Load(); stalled == 0 || stalled > checks/2 {
		t.Errorf("%d handshakes are stalled after %d checks", stalled, checks)
	}

	started()
	eventually(t, "the stalled handshakes end", func() bool { return p.stalled.count.Load() == 0 })
	p.checker.options.Timeout = patient
	if result := p.check(t.Context(), true); result.state != Ready {
		t.Errorf("got %v %q", result.state, result.reason)
	}
	p.closePersistent()
	_ = s.http.Shutdown(t.Context())
	if lines := s.errorLines.Load(); lines > abandoned {
		t.Errorf("%d lines in the backend's log, after %d connects that timed out", lines, abandoned)
	}
}

func TestBackendThatStillSendsIsNotSilent(t *testing.T) {
	t.Parallel()
	starved, fed := context.WithCancel(t.Context())
	defer fed()
	s := serve(t, apiserverCertificate(nil), func(l net.Listener) net.Listener { return lateListener{l, starved.Done()} })
	var received uint64
	s.Received = func() uint64 { return received }
	p := newBackendChecker(must(NewChecker(Options{Type: HTTPS, Timeout: 50 * time.Millisecond})), s.Backend)
	t.Cleanup(func() { p.close(func() {}) })
	after := func(what string, want State) {
		t.Helper()
		if result, _ := checkConnected(t, p); result.state != want {
			t.Errorf("after %s: %v %q, want %v", what, result.state, result.reason, want)
		}
	}
	after("nothing", Silent)
	received++
	after("a byte to a client", Unready)
	after("nothing more", Silent)
	p.lastResponse = time.Now().Add(-2 * trafficProvesAliveFor)
	received++
	after("a byte long after its last answer", Silent)
	fed()
	eventually(t, "the stalled handshakes end", func() bool { return p.stalled.count.Load() == 0 })
	s.frozen.Store(true)
	after("a late handshake", Unready)
	after("a late handshake not long ago", Unready)
	p.stalled.alive.Store(new(time.Now().Add(-aliveFor)))
	after("nothing more for long", Silent)
}

func TestSendingBackendSurvivesASingleMissWithFallOfOne(t *testing.T) {
	t.Parallel()
	_, backend := listen(t)
	var received uint64
	backend.Received = func() uint64 { received++; return received }
	expect(t, once(t, Options{Type: TLS, Timeout: 50 * time.Millisecond, Fall: 1}, backend), Unready, "alive but slow")
}

// passedOnce returns a prober with a kept connection, which then takes no more than a second.
func passedOnce(t *testing.T, s *server) *backendChecker {
	p := newBackendChecker(must(NewChecker(Options{Type: HTTPS, Timeout: patient})), s.Backend)
	t.Cleanup(func() { p.close(func() {}) }) // The test's context has ended by then.
	if result := p.check(t.Context(), false); result.state != Ready {
		t.Fatal(result)
	}
	p.checker.options.Timeout = time.Second
	return p
}

func TestErrorsOnAPersistentConnection(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault     func(*server)
		forceDial bool
		state     State
		reason    string
	}{
		"frozen":                {func(s *server) { s.frozen.Store(true); s.hang() }, false, Silent, "no TLS handshake"},
		"etcd hangs":            {(*server).hang, false, Unready, "no answer"},
		"killed":                {func(s *server) { _ = s.http.Close() }, false, Refusing, "refused"},
		"idle ones closed":      {func(s *server) { s.http.SetKeepAlivesEnabled(false) }, false, Ready, ""},
		"only new ones ignored": {func(s *server) { s.frozen.Store(true) }, true, Unready, "not on a new one"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := serve(t, apiserverCertificate(nil))
			p := passedOnce(t, s)
			c.fault(s)
			if result := p.check(t.Context(), c.forceDial); result.state != c.state || !strings.Contains(result.reason, c.reason) {
				t.Errorf("got %v %q, want %v %q", result.state, result.reason, c.state, c.reason)
			}
		})
	}
}

func TestSlowResponseStartsADialBeforeTheTimeout(t *testing.T) {
	t.Parallel()
	s := serve(t, apiserverCertificate(nil))
	p := passedOnce(t, s)
	p.checker.options.Timeout = 4 * time.Second
	var abandoned atomic.Bool
	s.handle(func(_ http.ResponseWriter, r *http.Request) {
		for s.accepted.Load() < 2 && r.Context().Err() == nil {
			time.Sleep(time.Millisecond)
		}
		abandoned.CompareAndSwap(false, r.Context().Err() != nil)
	})
	if result := p.check(t.Context(), false); result.state != Ready || abandoned.Load() {
		t.Errorf("got %v %q; the first request was abandoned: %v", result.state, result.reason, abandoned.Load())
	}
}

// Not parallel: it takes the whole process's descriptors.
func TestRunningOutOfDescriptorsMarksNothingDown(t *testing.T) {
	s := serve(t, apiserverCertificate(nil))
	persistent := passedOnce(t, s)
	persistent.checker.options.Timeout = patient
	_, backend := listen(t)
	m := watch(t, Options{Type: TCP, Interval: time.Millisecond, Timeout: patient, Fall: 1}, backend, nil)
	before := reaches(t, m, Ready)

	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	defer func() { _ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) }()
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the shortage", func() bool { return slices.Contains(codes(m.Report().Findings), CannotCheck) })
	if after := m.Report(); after.State != Ready || !after.Since.Equal(before.Since) {
		t.Errorf("the state changed: %v %q", after.State, after.Reason)
	}
	s.answer(http.StatusInternalServerError, "")
	if result := persistent.check(t.Context(), true); result.reason != "/ answers 500" {
		t.Errorf("the kept connection was not used: %v %q", result.state, result.reason)
	}
}

func TestCheckNowAndSetChecker(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	m := watch(t, Options{Type: HTTP, Interval: time.Hour, Timeout: patient}, s.Backend, nil)
	reaches(t, m, Ready)
	s.answer(http.StatusInternalServerError, "")
	m.CheckNow()
	reaches(t, m, Unready)
	if got := s.accepted.Load(); got != 2 {
		t.Errorf("%d connections, want a new one for CheckNow", got)
	}
	m.SetChecker(must(NewChecker(Options{Type: TCP, Interval: time.Hour, Timeout: patient, Rise: 1})))
	reaches(t, m, Ready)
}

func TestFilesThatAppearAndChange(t *testing.T) {
	t.Parallel()
	ca, dir := newCA("kubernetes"), t.TempDir()
	s := serve(t, apiserverCertificate(ca))
	s.handle(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") == "Bearer second":
		case len(r.TLS.PeerCertificates) > 0:
			w.WriteHeader(http.StatusInternalServerError)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	o := Options{
		Type: HTTPS, Interval: 2 * time.Millisecond, Timeout: patient, CAFile: filepath.Join(dir, "ca"),
		CertFile: filepath.Join(dir, "cert"), KeyFile: filepath.Join(dir, "key"), TokenFile: fileWith(t, "first"),
	}
	m := watch(t, o, s.Backend, nil)
	becomes := func(what string, state State, findings ...Code) {
		t.Helper()
		eventually(t, what, func() bool { r := m.Report(); return r.State == state && slices.Equal(codes(r.Findings), findings) })
	}
	becomes("no files", Unverified, NoCA, Unauthorized)
	write(t, o.CAFile, certificatePEM(newCA("old")))
	becomes("the wrong CA", Unready, UnusableFile, CertificateUntrusted)
	write(t, o.CAFile, "-----BEGIN CERT")
	becomes("the last good CA", Unready, UnusableFile, UnusableFile, CertificateUntrusted)
	write(t, o.CAFile, certificatePEM(ca))
	becomes("the right CA", Unverified, UnusableFile, Unauthorized)
	client := apiserverCertificate(ca)
	write(t, o.CertFile, certificatePEM(client))
	write(t, o.KeyFile, keyPEM(client))
	becomes("the client certificate", Unready)
	write(t, o.TokenFile, "second")
	becomes("the new token", Ready)
}
