// Package admintest offers a stand-in daemon, for testing what talks to one.
package admintest

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/internal/admin"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/follow"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/internal/traffic"
)

// Daemon reports what it is told to, and answers each command by describing it.
type Daemon struct {
	mu      sync.Mutex
	status  status.Status
	traffic []traffic.Series
	err     error
}

// NewDaemon returns a daemon that reports a healthy cluster.
func NewDaemon() *Daemon { return &Daemon{status: Cluster(time.Now())} }

// Report sets the status.
func (d *Daemon) Report(s status.Status) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.status = s
}

// Fail makes probes and commands return err.
func (d *Daemon) Fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.err = err
}

// LocalStatus implements admin.Daemon.
func (d *Daemon) LocalStatus() status.Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.status
}

// Ready implements admin.Daemon.
func (d *Daemon) Ready() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.err
}

// Status implements admin.Daemon.
func (d *Daemon) Status(context.Context) status.Status { return d.LocalStatus() }

// Live implements admin.Daemon.
func (d *Daemon) Live(context.Context) error { return d.Ready() }

// Reload implements admin.Daemon.
func (d *Daemon) Reload(context.Context) (config.Changes, error) {
	return config.Changes{{Key: "first", Description: "changed"}, {Key: "second", Description: "changed"}}, d.Ready()
}

// Restart implements admin.Daemon.
func (d *Daemon) Restart(context.Context) (uint64, error) { return 7, d.Ready() }

// Restarted implements admin.Daemon.
func (d *Daemon) Restarted(id uint64) (string, error) { return fmt.Sprintf("restarted(%d)", id), nil }

// Handover implements admin.Daemon.
func (d *Daemon) Handover(_ context.Context, node string) (string, error) {
	return "handover(" + node + ")", d.Ready()
}

// Drain implements admin.Daemon.
func (d *Daemon) Drain(_ context.Context, host string, timeout time.Duration) (string, error) {
	return fmt.Sprintf("drain(%s, %s)", host, timeout), d.Ready()
}

// Undrain implements admin.Daemon.
func (d *Daemon) Undrain(_ context.Context, host string) (string, error) {
	return "undrain(" + host + ")", d.Ready()
}

// Forget implements admin.Daemon.
func (d *Daemon) Forget(_ context.Context, node string) (string, error) {
	return "forget(" + node + ")", d.Ready()
}

// Events implements admin.Daemon.
func (d *Daemon) Events(context.Context) []status.Event { return d.LocalStatus().Events }

// Connections implements admin.Daemon. It has none, and describes the filter in a note.
func (d *Daemon) Connections(_ context.Context, filter status.ConnectionFilter) ([]status.Connection, []string, error) {
	return nil, []string{fmt.Sprintf("connections(%v)", filter)}, d.Ready()
}

// ReportTraffic sets the history.
func (d *Daemon) ReportTraffic(series []traffic.Series) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.traffic = series
}

// Traffic implements admin.Daemon.
func (d *Daemon) Traffic() []traffic.Series {
	d.mu.Lock()
	defer d.mu.Unlock()
	return append([]traffic.Series{}, d.traffic...)
}

// Listing implements admin.Daemon.
func (d *Daemon) Listing() (follow.Listing, error) { return follow.Listing{}, d.Ready() }

// SocketPath returns an unused path that is short enough for a socket, which
// one under t.TempDir may not be.
func SocketPath(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "cpvip")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "cpvip.sock")
}

// ServeSocket serves daemon on a control socket at path, until stop is called or the test ends.
func ServeSocket(t testing.TB, path string, daemon admin.Daemon) (stop func()) {
	t.Helper()
	server, err := admin.ListenControl(path, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	return serve(t, func(ctx context.Context) error { return server.Serve(ctx, daemon) })
}

// ServeHTTP serves daemon's read-only routes on a free loopback port, until
// stop is called or the test ends. webConfigFile may be empty.
func ServeHTTP(t testing.TB, daemon admin.Daemon, webConfigFile string) (address string, stop func()) {
	t.Helper()
	anyPort := []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:0")}
	server := admin.ListenHTTP(config.HTTP{Listen: anyPort, WebConfigFile: webConfigFile}, zap.NewNop())
	if problems := server.Problems(); len(problems) > 0 {
		t.Fatal(problems)
	}
	return server.Addresses()[0].String(), serve(t, func(ctx context.Context) error { return server.Serve(ctx, daemon) })
}

func serve(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("serving: %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}
