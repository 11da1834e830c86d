package daemon

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/drains"
	"github.com/cpvip/cpvip/internal/follow"
	"github.com/cpvip/cpvip/internal/statedir"
)

// stateFile is a statedir.File of any type.
type stateFile interface {
	Changed()
	Sync() error
	Err() error
	Aside() (statedir.Aside, bool)
	Close()
}

// stateFiles are those in the state directory. The last three are nil without a VIP.
type stateFiles struct {
	drains, events, followed, network, members, notify stateFile
}

// named returns the files that are open, with what each holds.
func (s stateFiles) named() (files []namedFile) {
	return slices.DeleteFunc([]namedFile{
		{s.drains, "drains"}, {s.events, "list of events"}, {s.followed, "list of followed backends"},
		{s.network, "network state"}, {s.members, "list of members"}, {s.notify, "state of notify"},
	}, func(f namedFile) bool { return f.stateFile == nil })
}

type namedFile struct {
	stateFile
	holds string
}

// savedNetwork is what the cluster has learned about the network. After a power
// cut there may be no holder from which to learn it again.
type savedNetwork struct {
	VIPs           []netip.Addr `json:"vip"`
	ProbesAnswered bool         `json:"probesAnswered"`
}

// savedNotify lets the next daemon run the command for a release, if this one dies as the holder.
type savedNotify struct {
	Owed bool `json:"releaseOwed"`
}

// openState restores the state files, and keeps them saved until closeState is called.
// They are opened and closed together, so that a disk that hangs is waited for only once.
func (d *daemon) openState(vips []netip.Addr) (closeState func()) {
	dir := statedir.New(d.StateDir)
	var opening sync.WaitGroup
	opening.Go(func() {
		d.state.drains = drains.OpenFile(dir, vips, func(records []drains.Record) {
			d.drains.Restore(records)
			d.services.ApplyDrains()
		}, d.drains.Records)
	})
	opening.Go(func() { d.state.events = statedir.Open(dir, d.events.Format()) })
	opening.Go(func() { d.state.followed = statedir.Open(dir, d.followedFormat()) })
	if d.failover != nil {
		opening.Go(func() { d.state.network = statedir.Open(dir, d.networkFormat(vips)) })
		opening.Go(func() { d.state.notify = statedir.Open(dir, d.notifyFormat()) })
		opening.Go(func() {
			node := d.failover.Cluster
			d.state.members = statedir.Open(dir, statedir.Format[json.RawMessage]{Name: "members.json", Version: 1, Restore: node.Remember, Current: node.Memory})
		})
	}
	opening.Wait()
	return func() {
		var closing sync.WaitGroup
		for _, file := range d.state.named() {
			closing.Go(file.Close)
		}
		closing.Wait()
		dir.Close()
	}
}

func (d *daemon) networkFormat(vips []netip.Addr) statedir.Format[savedNetwork] {
	node := d.failover.Cluster
	return statedir.Format[savedNetwork]{
		Name: "network.json", Version: 1,
		Restore: func(saved savedNetwork) error {
			if saved.ProbesAnswered && slices.Contains(saved.VIPs, vips[0]) {
				node.AssumeProbesAnswered()
			}
			return nil
		},
		Current: func() savedNetwork { return savedNetwork{vips, node.Snapshot().ProbesAnswered} },
	}
}

func (d *daemon) followedFormat() statedir.Format[map[string]follow.Memory] {
	return statedir.Format[map[string]follow.Memory]{
		Name: "follow.json", Version: 1,
		Restore: func(saved map[string]follow.Memory) error {
			d.services.RememberFollowed(saved)
			return nil
		},
		Current: d.services.Followed,
		Unused:  func() bool { return len(d.services.Followed()) == 0 },
	}
}

func (d *daemon) notifyFormat() statedir.Format[savedNotify] {
	return statedir.Format[savedNotify]{
		Name: "notify.json", Version: 1,
		Restore: func(saved savedNotify) error {
			if saved.Owed && !d.resuming {
				d.notify.Settle()
			}
			return nil
		},
		Current: func() savedNotify { return savedNotify{d.notify.State().Owed} },
		Unused:  func() bool { return !d.notify.State().Owed },
	}
}

func (d *daemon) saveFollowed(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-d.services.Learned():
			d.state.followed.Changed()
		}
	}
}

// saved returns what to add to a command's answer if its change could not be saved.
func (d *daemon) saved(files ...stateFile) string {
	for _, file := range files {
		if err := file.Sync(); err != nil {
			return fmt.Sprintf("; %s has not saved this: %s", d.NodeName, diag.StateNotSaved.FromError(err).Message())
		}
	}
	return ""
}

func (d *daemon) stateFindings() (findings []diag.Finding) {
	for _, file := range d.state.named() {
		// A fault of the directory affects them all, so the first one stands for the rest.
		if err := file.Err(); err != nil && len(findings) == 0 && d.needsStateDir(err) {
			findings = append(findings, diag.StateNotSaved.FromError(fmt.Errorf("this node does not keep its state across a restart: %w", err)))
		}
	}
	for _, file := range d.state.named() {
		if aside, ok := file.Aside(); ok && file.stateFile == d.state.drains {
			findings = append(findings, diag.StateUnreadable.New("the saved drains were not read (%v), and the file was renamed to %s", aside.Cause, aside.Path))
		} else if ok {
			findings = append(findings, diag.LearnedStateUnreadable(file.holds, aside.Path, aside.Cause))
		}
	}
	return findings
}

// needsStateDir is false for an unprivileged balancer, which cannot write to the default
// directory, until it has a drain or a followed list to save.
func (d *daemon) needsStateDir(err error) bool {
	return !d.StateDirOptional || d.failover != nil || !isForbidden(err) || len(d.drains.Records()) > 0 || len(d.services.Followed()) > 0
}
