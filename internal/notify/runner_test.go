package notify

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/cpvip/cpvip/test/lab"
)

var errSuspend = errors.New("suspend")

type fixture struct {
	*Runner
	dir  string
	log  *observer.ObservedLogs
	stop func(cause error)
}

// start runs a shell script, which finds the test's folder in $D.
func start(t *testing.T, timeout time.Duration, script string, arguments ...string) fixture {
	t.Parallel()
	core, log := observer.New(zap.InfoLevel)
	f := fixture{Runner: NewRunner(State{}, zap.New(core)), dir: t.TempDir(), log: log}
	f.Configure(Command{Words: append([]string{"sh", "-c", script, "name"}, arguments...), Timeout: timeout, Variables: func() []string { return []string{"D=" + f.dir} }})
	ctx, cancel := context.WithCancelCause(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = f.Run(ctx, errSuspend, func() {})
	}()
	f.stop = func(cause error) { cancel(cause); <-done }
	t.Cleanup(func() { f.stop(nil) })
	return f
}

func (f fixture) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(f.dir, name))
	return string(content)
}

const waitForGate = `echo $CPVIP_EVENT >>$D/out; until [ -e $D/gate ]; do sleep 0.01; done`

func TestCommandsRunOneAtATimeInOrderAndAlternate(t *testing.T) {
	f := start(t, time.Minute, `mkdir $D/lock || echo overlap >>$D/out; `+waitForGate+`; rmdir $D/lock`)
	f.Notify(Take)
	lab.Eventually(t, "the first command runs", func() bool { return f.read("out") != "" })
	for range 100 {
		f.Notify(Release)
		f.Notify(Take)
	}
	f.Notify(Release)
	lab.Check(t, os.WriteFile(filepath.Join(f.dir, "gate"), nil, 0o600))
	lab.Eventually(t, "all have run", f.Idle)
	if got := f.read("out"); got != strings.Repeat("take\nrelease\n", maxWaiting/2) || f.State().Owed {
		t.Errorf("got %q, and the state %+v", got, f.State())
	}
}

func TestWordsReachTheProgramUntouched(t *testing.T) {
	words := []string{"$(touch $D/x)", "a b", "", "*", "; exit 1"}
	f := start(t, time.Minute, `printf '%s\n' "$@" >$D/out`, words...)
	f.Notify(Take)
	f.stop(nil)
	if got := f.read("out"); got != strings.Join(words, "\n")+"\n" {
		t.Errorf("got %q", got)
	}
}

func TestATimeoutKillsTheCommandsChildrenToo(t *testing.T) {
	f := start(t, time.Second, `[ $CPVIP_EVENT = release ] || { sleep 600 & echo $! >$D/pid; wait; }`)
	f.Notify(Take)
	lab.Eventually(t, "it fails", func() bool { return strings.Contains(f.State().Failure, "notifyTimeout, 1s") })
	pid, err := strconv.Atoi(strings.TrimSpace(f.read("pid")))
	lab.Check(t, err)
	lab.Eventually(t, "its child is gone", func() bool {
		name, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
		return len(name) == 0
	})
	f.Notify(Release)
	lab.Eventually(t, "a good run ends the failure", func() bool { return f.State().Failure == "" })
}

func TestAFailureKeepsArgumentsAndOutputOutOfStatus(t *testing.T) {
	f := start(t, time.Minute, `echo "no $1"; exit 3`, "hunter2")
	f.Notify(Take)
	f.stop(nil)
	if got := f.State().Failure; got != "notify ran sh for take, and it failed: exit status 3" {
		t.Errorf("got %q", got)
	}
	if f.log.FilterField(zap.String("output", "no hunter2")).Len() != 1 {
		t.Errorf("the log has %v", f.log.All())
	}
}

func TestAShortTimeoutIsNotBlamedOnTheFileSystem(t *testing.T) {
	f := start(t, time.Nanosecond, "sleep 600")
	f.Notify(Take)
	lab.Eventually(t, "it has run", f.Idle)
	lab.RequirePhrases(t, f.State().Failure, "notifyTimeout, 1ns")
}

func TestAMissingProgramIsReportedBeforeAnyEvent(t *testing.T) {
	f := start(t, time.Minute, "true")
	f.Configure(Command{Words: []string{"/no/such/program"}, Timeout: time.Minute})
	lab.Eventually(t, "it is reported", func() bool {
		return f.State().Failure == "notify cannot run /no/such/program: no such file or directory"
	})
	if f.Configure(Command{}); f.State().Failure != "" {
		t.Error("the failure outlives the key")
	}
}

func TestAProgramLeftInTheBackgroundIsNoFailure(t *testing.T) {
	f := start(t, time.Minute, `(until [ ! -d $D ]; do sleep 0.05; done) &`)
	f.Notify(Take)
	lab.Eventually(t, "it has run", f.Idle)
	if state := f.State(); state.Failure != "" || !state.Owed {
		t.Errorf("got %+v", state)
	}
}

func TestAFailureOutlivesARestartUnlessTheCommandChanges(t *testing.T) {
	for program, want := range map[string]string{"old": "it failed", "new": ""} {
		r := NewRunner(State{Failure: "it failed", Words: []string{"old"}}, zap.NewNop())
		if r.Configure(Command{Words: []string{program}}); r.State().Failure != want {
			t.Errorf("with the %s program: %q", program, r.State().Failure)
		}
	}
}

func TestARestartKeepsTheEventsThatHaveNotBeenRun(t *testing.T) {
	f := start(t, time.Minute, waitForGate)
	f.Notify(Take)
	lab.Eventually(t, "the first command runs", func() bool { return f.read("out") != "" })
	f.Notify(Release)
	f.stop(errSuspend)
	if state := f.State(); !slices.Equal(state.Waiting, []Event{Take, Release}) || !state.Owed || state.Failure != "" {
		t.Errorf("got %+v", state)
	}
}
