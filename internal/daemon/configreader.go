package daemon

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/cpvip/cpvip/internal/config"
)

// maxHungReads limits the threads that are blocked on a dead network mount.
const maxHungReads = 100

// configReader reads the config and its secret file. A read cannot be
// interrupted, so one that hangs is abandoned, and its result is never used.
type configReader struct{ running atomic.Int32 }

// read returns the file's text, and a config whose ReadSecrets and Password no longer touch
// the disk. Unless ctx is canceled, its errors are *config.Error.
func (r *configReader) read(ctx context.Context, path string) (*config.Config, []byte, error) {
	var text []byte
	if err := r.await(ctx, config.Problem{File: path}, func() (err error) {
		text, err = config.ReadText(path)
		return err
	}); err != nil {
		return nil, nil, err
	}
	cfg, err := config.LoadText(path, text)
	if err == nil && len(cfg.VIPs) > 0 {
		err = r.await(ctx, config.Problem{File: path, Key: "secretFile"}, func() error {
			_, err := cfg.ReadSecrets()
			return err
		})
	}
	if err == nil && len(cfg.BGP.Routers) > 0 {
		err = r.await(ctx, config.Problem{File: path, Key: "bgp.routers"}, func() error {
			cfg.ReadPasswords()
			return nil
		})
	}
	if err != nil {
		return nil, nil, err
	}
	return cfg, text, nil
}

// await runs read, and gives up on the file at place when ctx ends.
func (r *configReader) await(ctx context.Context, place config.Problem, read func() error) error {
	if r.running.Load() >= maxHungReads {
		place.Cause, place.Fix = "too many earlier reads are still blocked", "repair the file system, or restart cpvip"
		return &config.Error{Problems: []config.Problem{place}}
	}
	r.running.Add(1)
	result := make(chan error, 1)
	go func() {
		defer r.running.Add(-1)
		result <- read()
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	place.Cause = "reading the file timed out"
	place.Fix = "check that it is a regular file and that its file system responds, then reload again"
	return &config.Error{Problems: []config.Problem{place}}
}
