package daemon

import (
	"net/netip"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/internal/config"
)

// idleDaemon has two backends that always serve, and runs nothing.
func idleDaemon(t *testing.T) (d *daemon, first, second []netip.Addr) {
	t.Helper()
	cfg, err := config.Parse("f", []byte("vip: 192.0.2.100\nsecretFile: unread\nservices: [{port: 80, backends: [192.0.2.11, 192.0.2.12], check: none}]"))
	check(t, err)
	d = &daemon{eventLog: zap.NewNop(), handoff: &handoff{}}
	check(t, d.startBalancer(false))
	t.Cleanup(d.closers[0])
	check(t, d.openServices(cfg))
	return d, []netip.Addr{netip.MustParseAddr("192.0.2.11")}, []netip.Addr{netip.MustParseAddr("192.0.2.12")}
}

func TestADrainThatWasAllowedCountsBeforeItArrives(t *testing.T) {
	t.Parallel()
	d, first, second := idleDaemon(t)
	// The previous release asks without a lock, and drains afterwards.
	if a := d.handleRequest(peerRequest{Draining: first}); len(a.Stranded) > 0 {
		t.Fatalf("the first drain: %+v", a)
	}
	d.pendingDrains.list[0].until = time.Now().Add(time.Hour)
	if a := d.handleRequest(peerRequest{Draining: second}); len(a.Stranded) != 1 {
		t.Errorf("the second drain: %+v", a)
	}
}

func TestTheDrainLockOfADeadDaemonExpires(t *testing.T) {
	t.Parallel()
	d, first, second := idleDaemon(t)
	d.handleRequest(peerRequest{Draining: first, Lock: 1})
	if a := d.handleRequest(peerRequest{Draining: second, Lock: 2}); !a.Busy {
		t.Errorf("beside the lock: %+v", a)
	}
	d.pendingDrains.list[0].until = time.Now()
	if a := d.handleRequest(peerRequest{Draining: second, Lock: 2}); a.Busy || len(a.Stranded) > 0 {
		t.Errorf("after its lease: %+v", a)
	}
}
