package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/reexec"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/internal/text"
)

// CheckRestartFlag makes `cpvip run` call CheckRestart. Every later release must know it.
const CheckRestartFlag = "check-restart"

const (
	checkRestartTimeout = 10 * time.Second
	// restartMemory is how many restarts' results a command can still ask for.
	restartMemory = 4
	// maxReason bounds what is quoted from a program that may not be cpvip at all.
	maxReason = 2000
)

// errSuspend is the cause that stops the components without disturbing a client.
var errSuspend = cluster.ErrSuspend

// Restart begins to replace this program with the installed one, if that says it can take over.
func (d *daemon) Restart(ctx context.Context) (id uint64, err error) {
	// It is not released after a success, so the config stays as it was checked against.
	if d.reloading.Acquire(ctx, 1) != nil {
		return 0, errors.New("the daemon is already restarting or stopping")
	}
	h := d.handoff
	if err = d.checkProgram(ctx); err == nil {
		err = d.awaitNotify(ctx)
	}
	if err == nil {
		h.Previous.FD, err = reexec.KeepProgram()
	}
	if err != nil {
		d.reloading.Release(1)
		d.eventLog.Error("refused to restart: " + oneLine(err))
		return 0, notRestarted(err.Error())
	}
	d.restartsMu.Lock()
	defer d.restartsMu.Unlock()
	active := d.config.Load()
	h.Previous.Version, h.Previous.Secrets, h.Config = status.Version, nil, active.text
	if d.failover != nil {
		secrets, _ := active.ReadSecrets() // they were read with the config
		h.Previous.Secrets, h.Previous.Passwords = config.Reveal(secrets), active.RevealPasswords()
	}
	h.Restarts = append(h.Restarts[max(0, len(h.Restarts)+1-restartMemory):], restart{ID: rand.Uint64()})
	d.stop(errSuspend)
	return h.current().ID, nil
}

// Restarted says how a restart ended.
func (d *daemon) Restarted(id uint64) (string, error) {
	d.restartsMu.Lock()
	defer d.restartsMu.Unlock()
	i := slices.IndexFunc(d.handoff.Restarts, func(r restart) bool { return r.ID == id })
	switch {
	case i < 0:
		return "", errors.New("the daemon ended during the restart and was started again, so its clients were reset: see its log")
	case d.handoff.Restarts[i].Failure != "":
		return "", notRestarted(d.handoff.Restarts[i].Failure)
	}
	return d.handoff.Restarts[i].Message, nil
}

func notRestarted(reason string) error {
	return fmt.Errorf("cpvip %s is still serving, since the new program cannot take over:\n%s", status.Version, reason)
}

// checkProgram runs the installed program in a child, since there is no way back from one that crashes in this process.
func (d *daemon) checkProgram(ctx context.Context) error {
	trial := handoff{Version: handoffVersion, Config: d.config.Load().text, Services: d.services.Save()}
	if d.failover != nil {
		d.failover.AwaitRelease(ctx)
		trial.Failover.Holding = d.failover.HasVIP()
	}
	ctx, cancel := context.WithTimeout(ctx, checkRestartTimeout)
	defer cancel()

	program := d.handoff.Program
	child := exec.CommandContext(ctx, program, slices.Concat(os.Args[1:], []string{"--" + CheckRestartFlag})...)
	child.Stdin, child.WaitDelay = bytes.NewReader(reexec.Encode(trial)), time.Second
	answer, complaint := text.Head{Limit: maxReason}, text.Head{Limit: maxReason}
	child.Stdout, child.Stderr = &answer, &complaint
	err := child.Run()

	reason := strings.TrimPrefix(strings.TrimSpace(complaint.String()), "cpvip: ")
	switch {
	case err == nil && answer.String() == canTakeOver:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s is missing: install cpvip there", program)
	case errors.Is(ctx.Err(), context.Canceled):
		return errors.New("the command was interrupted")
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("%s did not answer within %v: check that it is cpvip, and that the config's file system responds", program, checkRestartTimeout)
	case strings.Contains(reason, "unknown flag: --"+CheckRestartFlag):
		return fmt.Errorf("%s is too old to take over: stop the daemon and start it again, as by `systemctl restart cpvip`", program)
	case err == nil:
		return fmt.Errorf("%s is not cpvip: install it again", program)
	case reason == "" || child.ProcessState.ExitCode() < 0:
		return fmt.Errorf("%s does not run (%w): install it again", program, err)
	}
	return errors.New(reason)
}
