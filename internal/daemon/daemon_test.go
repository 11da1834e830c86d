package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/cpvip/cpvip/internal/admin"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/status"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPlainBalancerReloads(t *testing.T) {
	t.Parallel()
	backend := func(name string) *httptest.Server {
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) }))
		t.Cleanup(s.Close)
		return s
	}
	first, second := backend("first"), backend("second")
	// The first backend keeps this port from anyone who would bind all addresses.
	port := first.Listener.Addr().(*net.TCPAddr).Port

	dir, hangups := t.TempDir(), make(chan os.Signal)
	options := Options{ConfigPath: filepath.Join(dir, "cpvip.yaml"), NodeName: "worker", SocketPath: filepath.Join(dir, "s"), StateDir: dir, Log: io.Discard, Hangups: hangups}
	configure := func(backend *httptest.Server, more string) {
		file := fmt.Sprintf("http: {listen: 'off'}\nservices: [{port: %d, address: 127.0.0.2, backends: ['%s']}]\n%s", port, backend.Listener.Addr(), more)
		check(t, os.WriteFile(options.ConfigPath, []byte(file), 0o600))
	}
	configure(first, "")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	result := make(chan error, 1)
	go func() { result <- Run(ctx, options) }()

	client := admin.SocketClient(options.SocketPath)
	await := func(what string, holds func(status.Status) bool) status.Status {
		t.Helper()
		for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
			if s, err := client.Status(ctx); err == nil && holds(s) {
				return s
			}
		}
		t.Fatal("status never showed", what)
		return status.Status{}
	}
	expect := func(user *http.Client, want string) {
		t.Helper()
		response, err := user.Get(fmt.Sprintf("http://127.0.0.2:%d/", port))
		check(t, err)
		defer response.Body.Close()
		if got, _ := io.ReadAll(response.Body); string(got) != want {
			t.Errorf("%s answered, want %s", got, want)
		}
	}
	keeps, redials := &http.Client{Transport: &http.Transport{}}, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

	before := await("a serving backend", func(s status.Status) bool { return len(s.Faults()) == 0 })
	expect(keeps, "first")
	if err := Run(ctx, options); !errors.Is(err, admin.ErrRunning) {
		t.Errorf("a second daemon: %v", err)
	}

	for more, phrase := range map[string]string{"colour: red": "colour", "gossipPort: 7000": "gossipPort: a change to this key needs a restart"} {
		configure(second, more)
		if _, err := client.Reload(ctx); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("reloading with %q: %v", more, err)
		}
		await("the refusal", func(s status.Status) bool {
			return strings.Contains(s.Config.ReloadError, phrase) && s.Config.Hash == before.Config.Hash && s.Warnings[0].Code == "reload-refused"
		})
		expect(redials, "first")
	}

	configure(second, "")
	hangups <- syscall.SIGHUP
	await("the reload", func(s status.Status) bool {
		return s.Config.Hash != before.Config.Hash && len(s.Warnings) == 0 &&
			slices.ContainsFunc(s.Events, func(e status.Event) bool { return strings.HasPrefix(e.Message, "reloaded the config: services[") })
	})
	expect(redials, "second")
	expect(keeps, "first")

	stop()
	check(t, <-result)
	if _, err := os.Stat(options.SocketPath); err == nil {
		t.Error("the socket was left behind")
	}
}

func TestComponentsStopInReverseWhenOneFails(t *testing.T) {
	t.Parallel()
	var stopped []string
	waiting := func(name string) component {
		return component{name, func(ctx context.Context) error {
			<-ctx.Done()
			stopped = append(stopped, name)
			return ctx.Err()
		}}
	}
	broken := errors.New("broken")
	err := runComponents(t.Context(), []component{waiting("a"), {"b", func(context.Context) error { return broken }}, waiting("c"), waiting("d")}, func() error { return nil })
	if !errors.Is(err, broken) || errors.Is(err, context.Canceled) || !slices.Equal(stopped, []string{"d", "c", "a"}) {
		t.Errorf("got %v, and stopped %v", err, stopped)
	}
}

func TestWatchdogIsPingedOnlyWhileTheDaemonResponds(t *testing.T) {
	path := filepath.Join(t.TempDir(), "n")
	systemd, err := net.ListenPacket("unixgram", path)
	check(t, err)
	defer systemd.Close()
	t.Setenv("NOTIFY_SOCKET", path)
	t.Setenv("WATCHDOG_USEC", "20000")
	expect := func(want string) {
		t.Helper()
		buffer := make([]byte, 256)
		_ = systemd.SetReadDeadline(time.Now().Add(30 * time.Second))
		n, _, err := systemd.ReadFrom(buffer)
		if !strings.HasPrefix(string(buffer[:n]), want) {
			t.Fatalf("systemd heard %q (%v), want %q", buffer[:n], err, want)
		}
	}

	n := notifier{logger: zap.NewNop()}
	defer n.close()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	liveness := make(chan error)
	go func() {
		_ = n.run(ctx, func(context.Context) error {
			select {
			case err := <-liveness:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}()
	liveness <- nil
	expect("READY=1\nWATCHDOG=1")
	liveness <- nil
	expect("WATCHDOG=1")
	for range 3 {
		liveness <- errors.New("stuck")
	}
	n.reloading()()
	expect("RELOADING=1\nMONOTONIC_USEC=")
	expect("READY=1")
	stop()
	expect("STOPPING=1")
}

// gatedWriter is a reader of the log that is stuck until it is opened.
type gatedWriter struct {
	gate     sync.WaitGroup
	written  bytes.Buffer
	reported atomic.Bool
}

func (w *gatedWriter) Write(line []byte) (int, error) {
	w.gate.Wait()
	defer w.reported.CompareAndSwap(false, bytes.Contains(line, []byte("were dropped")))
	return w.written.Write(line)
}

func TestLogNeverBlocksAndEscapesControlCharacters(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"json", "console"} {
		var out gatedWriter
		out.gate.Add(1)
		log := openLog(config.Log{Level: "info", Format: format}, &out, false)
		for range 2 * logBacklog {
			log.Info("a\x1b[2J\u009b\nb")
		}
		out.gate.Done()
		for deadline := time.Now().Add(30 * time.Second); !out.reported.Load(); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the dropped lines were not reported")
			}
		}
		log.close()
		if got := out.written.String(); strings.ContainsAny(got, "\x1b\u009b") || strings.Contains(got, "\nb") {
			t.Errorf("%s: %.100q", format, got)
		}
	}
}

func TestARefusedReloadGivesOnlyItsOwnFix(t *testing.T) {
	t.Parallel()
	got := refusalFinding(restartError("f.yaml", []string{"vip", "gossipPort"}))
	const want = "the last reload was refused, so the previous config is still in use: f.yaml: vip: a change to this key needs a restart; " +
		"f.yaml: gossipPort: a change to this key needs a restart; run `cpvip restart`, or put the old value back"
	if got.Message() != want || got.Fix != "Run `cpvip restart`, or put the old value back." {
		t.Errorf("got %q, with the fix %q", got.Message(), got.Fix)
	}
}

func TestALoggedWarningHasItsCode(t *testing.T) {
	t.Parallel()
	core, log := observer.New(zap.InfoLevel)
	warnings := warningLog{logger: zap.New(core)}
	warnings.update([]status.Warning{{Code: "weak-secret", Message: "m"}})
	if log.FilterField(zap.String("code", "weak-secret")).Len() != 1 {
		t.Errorf("the log has %v", log.All())
	}
}
