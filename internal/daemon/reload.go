package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
)

// reloadReadTimeout is how long a reload waits for its files.
const reloadReadTimeout = 5 * time.Second

var errReloadInterrupted = errors.New("the daemon is stopping, and has not reloaded")

// activeConfig is the config that the daemon is using. It is replaced, never changed.
type activeConfig struct {
	*config.Config
	text   []byte
	hashes config.Hashes
	loaded time.Time
	// weakSecret only raises a warning, since refusing it would take a running cluster down.
	weakSecret bool
	// refusal is why the last reload was refused; nil if it was not.
	refusal error
}

func (d *daemon) activate(cfg *config.Config, text []byte) {
	next := &activeConfig{Config: cfg, text: text, hashes: cfg.Hashes(), loaded: time.Now()}
	if len(cfg.VIPs) > 0 {
		secrets, _ := cfg.ReadSecrets() // configReader has read them.
		next.weakSecret = config.CheckSecrets(secrets) != nil
	}
	d.config.Store(next)
}

// Reload reads the file again, and applies all of it or none.
func (d *daemon) Reload(ctx context.Context) (config.Changes, error) {
	if err := d.reloading.Acquire(ctx, 1); err != nil {
		return nil, errReloadInterrupted
	}
	defer d.reloading.Release(1)
	defer d.systemd.reloading()()

	current := *d.config.Load()
	changes, err := d.reload(ctx, current.Config)
	switch {
	case errors.Is(err, context.Canceled):
		return nil, errReloadInterrupted
	case err != nil:
		current.refusal = err
		d.config.Store(&current)
		d.eventLog.Error("refused to reload, and kept the previous config: "+oneLine(err), zap.String("code", diag.ReloadRefused.Code))
	case len(changes) == 0:
		d.eventLog.Info("reloaded the config: nothing changed")
	default:
		d.eventLog.Info("reloaded the config: " + strings.Join(changes.Lines(), "; "))
	}
	return changes, err
}

func (d *daemon) reload(ctx context.Context, current *config.Config) (config.Changes, error) {
	ctx, cancel := context.WithTimeout(ctx, reloadReadTimeout)
	defer cancel()
	next, text, err := d.reader.read(ctx, d.ConfigPath)
	if err != nil {
		return nil, err
	}
	changes, needRestart := config.Diff(current, next)
	if d.failover != nil && !d.failover.CanSteer(next) {
		needRestart = append(needRestart, "services[].forwarding")
	}
	if len(needRestart) > 0 {
		return nil, restartError(next.Path, needRestart)
	}
	// This cannot be undone, so it follows every other step that can fail.
	applyServices := func() error { return d.services.Apply(next) }
	var newSecrets bool
	if d.failover == nil {
		err = applyServices()
	} else {
		newSecrets, err = d.failover.Reload(current, next, applyServices)
	}
	if err != nil {
		return nil, err
	}
	if newSecrets && next.SecretFile != "" {
		changes = append(changes, config.Change{Key: "secretFile", Description: "its secrets changed"})
	}
	// A change to the routers is listed already.
	if !maps.Equal(current.RevealPasswords(), next.RevealPasswords()) && !slices.Contains(changes.Keys(), "bgp.routers") {
		changes = append(changes, config.Change{Key: "bgp.routers", Description: "a password changed"})
	}
	d.log.setLevel(next.Log.Level)
	d.logConnections(next.Log.Connections)
	d.forwarder.Configure(next)
	d.configureNotify(next)
	d.activate(next, text)
	return changes, nil
}

// refusalFinding reports a refused reload. The fixes of a config error replace the catalogue's general one.
func refusalFinding(err error) diag.Finding {
	const refused = "the last reload was refused, so the previous config is still in use"
	invalid, ok := errors.AsType[*config.Error](err)
	if !ok {
		return diag.ReloadRefused.FromError(fmt.Errorf("%s: %w", refused, err))
	}
	var causes, fixes []string
	for _, problem := range invalid.Problems {
		cause, _, _ := strings.Cut(problem.String(), "\n  fix: ")
		causes = append(causes, cause)
		if !slices.Contains(fixes, problem.Fix) {
			fixes = append(fixes, problem.Fix)
		}
	}
	fix := []rune(strings.Join(fixes, "; ") + ".")
	fix[0] = unicode.ToUpper(fix[0])
	return diag.ReloadRefused.New("%s: %s", refused, strings.Join(causes, "; ")).WithFix("%s", string(fix))
}

func restartError(path string, keys []string) error {
	refusal := &config.Error{NeedRestart: keys}
	for _, key := range keys {
		refusal.Problems = append(refusal.Problems, config.Problem{
			File: path, Key: key, Cause: "a change to this key needs a restart", Fix: "run `cpvip restart`, or put the old value back",
		})
	}
	return refusal
}

func (d *daemon) reloadOnHangup(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-d.Hangups:
			_, _ = d.Reload(ctx) // The log and status have the outcome.
		}
	}
}
