package daemon

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/cpvip/cpvip/internal/admin"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/daemon/failover"
	"github.com/cpvip/cpvip/internal/daemon/forwarding"
	"github.com/cpvip/cpvip/internal/daemon/services"
	"github.com/cpvip/cpvip/internal/drains"
	"github.com/cpvip/cpvip/internal/events"
	"github.com/cpvip/cpvip/internal/notify"
	"github.com/cpvip/cpvip/internal/reexec"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/internal/traffic"
)

// handoffVersion changes only if an earlier release would misread the state.
const handoffVersion = 1

// handoff is what one program passes to the next in a restart. It is a format between releases.
// Each part takes its descriptors out when it opens, and puts its own in when it is suspended,
// so the state is whole wherever a takeover fails.
type handoff struct {
	Version int
	// Program is where cpvip is installed.
	Program string
	Started time.Time
	Events  []events.Record
	Traffic []traffic.Series
	Notify  notify.State
	// Unlogged are the connections that ended after the log was closed.
	Unlogged        []closedConnection
	LogLinesDropped uint64
	// Restarts has the latest ones. The last is under way until the daemon is ready.
	Restarts []restart
	// Previous is the program that began that restart, and Config the text that it was using.
	Previous struct {
		Version string
		FD      int
		Secrets []string
		// Passwords are the routers', by file.
		Passwords map[string]string
	}
	Config []byte

	Balancer   []byte
	Services   services.Saved
	Drains     []drains.Record
	Failover   failover.Saved
	Forwarding forwarding.Saved
	// Control has the socket's descriptor, if there is one.
	Control []int
	HTTP    admin.KeptHTTP
}

// restart has either a message or a failure once it has ended.
type restart struct {
	ID               uint64
	Message, Failure string
}

func (h *handoff) current() *restart { return &h.Restarts[len(h.Restarts)-1] }

func decodeHandoff(state []byte) (*handoff, error) {
	h, err := reexec.Decode[handoff](state)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cpvip %s cannot read the running daemon's state: %w", status.Version, err)
	case h.Version != handoffVersion:
		return nil, fmt.Errorf("the running daemon's state has version %d, and cpvip %s reads version %d", h.Version, status.Version, handoffVersion)
	}
	return &h, nil
}

// compare returns how a config differs from the one in use, or why a restart cannot apply it.
// The state of a cluster that the node would leave is dropped.
func (h *handoff) compare(next *config.Config) ([]string, error) {
	previous, err := config.LoadText(next.Path, h.Config)
	if err != nil {
		return nil, fmt.Errorf("the config in use is no longer valid: %w", err)
	}
	changes, keys := config.Diff(previous, next)
	fixed := slices.DeleteFunc(keys, func(key string) bool { return !slices.Contains(failover.FixedKeys, key) })
	if len(fixed) > 0 && h.Failover.Holding && previous.Announce == config.AnnounceBGP {
		return nil, fmt.Errorf("%s cannot change while this node announces the VIP: stop the daemon and start it again", english.WordSeries(fixed, "and"))
	}
	if len(fixed) > 0 && h.Failover.Holding {
		return nil, fmt.Errorf("%s cannot change while this node holds the VIP: run `cpvip handover` first, or stop the daemon and start it again",
			english.WordSeries(fixed, "and"))
	}
	if !slices.Equal(previous.VIPs, next.VIPs) || previous.GossipPort != next.GossipPort {
		h.Failover.Cluster, h.Services.Members, h.Forwarding.Peers = nil, nil, nil
	}
	if !slices.Equal(previous.VIPs, next.VIPs) && len(without(previous.VIPs, next.VIPs)) == len(previous.VIPs) {
		h.Drains = nil
	}
	return changes.Lines(), nil
}

// canTakeOver is all that CheckRestart prints. No other program would.
const canTakeOver = "cpvip can take over\n"

// CheckRestart runs in the new program, as a child of the running daemon. It reads that daemon's
// state from in, and reports whether it could take over. It changes nothing.
func CheckRestart(ctx context.Context, configPath string, in io.Reader, out io.Writer) error {
	state, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	h, err := decodeHandoff(state)
	if err != nil {
		return err
	}
	cfg, _, err := new(configReader).read(ctx, configPath)
	if err != nil {
		return err
	}
	if _, err = h.compare(cfg); err == nil && len(cfg.VIPs) > 0 {
		err = failover.Check(ctx, cfg, h.Failover.Holding)
	}
	if err == nil {
		_, err = io.WriteString(out, canTakeOver)
	}
	return err
}
