package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/admin/admintest"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/status"
)

// standIn serves a stand-in daemon, and returns the flag that leads to it.
func standIn(t *testing.T) (*admintest.Daemon, string) {
	t.Helper()
	daemon, path := admintest.NewDaemon(), admintest.SocketPath(t)
	admintest.ServeSocket(t, path, daemon)
	return daemon, "--socket=" + path
}

func TestStatusExitsOneOnlyInAnOutage(t *testing.T) {
	daemon, socket := standIn(t)
	server, _ := admintest.ServeHTTP(t, daemon, "")
	s := admintest.Cluster(time.Now())
	s.Members[2].State = status.MemberMissing
	daemon.Report(s)
	invoke(t, "status", socket).expect(t, exitOK, "degraded", "Holder   cp1")
	invoke(t, "status", "--server", server, "-o", "json").expect(t, exitOK, `"holder": "cp1"`)

	s.Holder = ""
	daemon.Report(s)
	invoke(t, "status", socket).expect(t, exitFailed, "OUTAGE   nobody holds 192.0.2.100")
	r := invoke(t, "status", socket, "-o", "json")
	if r.expect(t, exitFailed); !json.Valid([]byte(r.stdout)) || r.stderr != "" {
		t.Errorf("an outage should still give only JSON: %+v", r)
	}
	invoke(t, "status", "--socket", admintest.SocketPath(t)).expect(t, exitFailed, "no daemon answers", "--socket")
}

func TestOperatingCommandsReachTheDaemon(t *testing.T) {
	daemon, socket := standIn(t)
	commands := map[string]string{
		"handover":                "handover()",
		"handover cp3":            "handover(cp3)",
		"drain":                   "drain(, 30s)",
		"drain cp3 --timeout 90s": "drain(cp3, 1m30s)",
		"undrain 192.0.2.13":      "undrain(192.0.2.13)",
		"reload":                  "reloaded:\n  first: changed\n  second: changed\n",
	}
	for line, answer := range commands {
		invoke(t, append(strings.Fields(line), socket)...).expect(t, exitOK, answer)
	}
	daemon.Fail(errors.New("refused by \x1b[2J"))
	for line := range commands {
		invoke(t, append(strings.Fields(line), socket)...).expect(t, exitFailed, `refused by \x1b[2J`)
	}
	_, err := config.Parse("cpvip.yaml", []byte("vipp: 192.0.2.100"))
	daemon.Fail(err)
	invoke(t, "reload", socket).expect(t, exitUsage, "old config is still in use", "cpvip.yaml:1")
}

func TestOperatingCommandsRefuseWrongUsage(t *testing.T) {
	_, socket := standIn(t)
	for _, args := range [][]string{
		{"drain", ""}, {"undrain", ""}, {"handover", ""}, {"drain", "a", "b"}, {"drain", "--timeout=-1s"}, {"drain", "--timeout=5"},
		{"wait"}, {"wait", "--for=godot"}, {"wait", "--for=vip", "--timeout=-1s"},
		{"status", "--server="}, {"status", "--server=ftp://localhost"},
	} {
		invoke(t, append(args, socket)...).expect(t, exitUsage)
	}
}

func TestCompletionOffersOnlyPlainMemberNames(t *testing.T) {
	daemon, socket := standIn(t)
	s := admintest.Cluster(time.Now())
	s.Members[1].Name = "$(date)"
	daemon.Report(s)
	invoke(t, "__complete", "drain", socket, "").expect(t, exitOK, "cp1\ncp3\n:")
}

func TestWaitSaysWhatItWaitedFor(t *testing.T) {
	daemon, socket := standIn(t)
	s := admintest.Cluster(time.Now())
	s.Members[2].State = status.MemberMissing
	s.Services[0].Backends[1].State, s.Services[0].Backends[1].Reason = status.BackendUnready, "etcd failed"
	daemon.Report(s)
	invoke(t, "wait", socket, "--for", "vip").expect(t, exitOK, "cp1 holds 192.0.2.100")
	invoke(t, "wait", socket, "--for", "healthy", "--timeout", "0").
		expect(t, exitFailed, "member cp3 is missing", "192.0.2.12:6443 of api is unready: etcd failed")
	invoke(t, "wait", socket, "--for", "healthy", "--timeout", "150ms").expect(t, exitFailed, "timed out after 150ms")

	daemon.Report(status.Status{Role: status.RoleNone})
	invoke(t, "wait", socket, "--for", "vip").expect(t, exitUsage, "no vip")
	invoke(t, "wait", socket, "--for", "healthy").expect(t, exitOK)
}

func TestWaitWaitsForADaemonThatHasNotStarted(t *testing.T) {
	path := admintest.SocketPath(t)
	done := make(chan result)
	go func() { done <- invoke(t, "wait", "--for", "healthy", "--socket", path) }()
	select {
	case r := <-done:
		t.Fatalf("it did not wait: %+v", r)
	case <-time.After(2 * waitInterval):
	}
	admintest.ServeSocket(t, path, admintest.NewDaemon())
	(<-done).expect(t, exitOK, "healthy")
}

func TestWatchFollowsARestartAndEndsCleanly(t *testing.T) {
	t.Parallel()
	path := admintest.SocketPath(t)
	stopDaemon := admintest.ServeSocket(t, path, admintest.NewDaemon())
	reader, writer := io.Pipe()
	ctx, interrupt := context.WithCancel(t.Context())
	code := make(chan int)
	go func() {
		code <- Main(ctx, []string{"status", "--watch", "-o", "json", "--socket", path},
			Env{Stdout: writer, Stderr: writer, Getenv: func(string) string { return "" }})
	}()
	lines := bufio.NewScanner(reader)
	skipTo := func(phrase string) {
		for lines.Scan() && !strings.Contains(lines.Text(), phrase) {
			continue
		}
	}
	skipTo(`"holder":"cp1"`)
	if !json.Valid(lines.Bytes()) {
		t.Errorf("not one object a line: %s", lines.Text())
	}
	stopDaemon()
	skipTo("no daemon answers")
	admintest.ServeSocket(t, path, admintest.NewDaemon())
	skipTo(`"holder":"cp1"`)
	interrupt()
	go skipTo("the end")
	if got := <-code; got != exitOK {
		t.Errorf("exit code %d", got)
	}
	writer.Close()
}

func TestWatchKeepsTheTopOfATallFrame(t *testing.T) {
	frame := redrawOver("1\n2\n3\n4\n5\n6\n", 5)
	if !strings.Contains(frame, "3\n") || !strings.Contains(frame, "(3 more lines)") || strings.Count(frame, "\n") != 4 {
		t.Errorf("%q", frame)
	}
}

// onTerminal runs a command line on a pseudo-terminal, and returns what it wrote.
func onTerminal(t *testing.T, variables map[string]string, args ...string) string {
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer screen.Close()
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	if err := errors.Join(err, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0)); err != nil {
		t.Fatal(err)
	}
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		Main(t.Context(), args, Env{Stdout: terminal, Stderr: terminal, Getenv: func(name string) string { return variables[name] }})
		terminal.Close()
	}()
	written, _ := io.ReadAll(screen) // It ends with EIO, once the other side is closed.
	return string(written)
}

func TestColourOnlyOnATerminalThatWantsIt(t *testing.T) {
	_, socket := standIn(t)
	if out := onTerminal(t, nil, "status", socket); !strings.Contains(out, "\x1b[32mready") {
		t.Errorf("no colour on a terminal: %q", out)
	}
	for name, out := range map[string]string{
		"a pipe":    invoke(t, "status", socket).stdout,
		"NO_COLOR":  onTerminal(t, map[string]string{"NO_COLOR": "1"}, "status", socket),
		"TERM=dumb": onTerminal(t, map[string]string{"TERM": "dumb"}, "status", socket),
	} {
		if strings.Contains(out, "\x1b") || !strings.Contains(out, "ready") {
			t.Errorf("with %s: %q", name, out)
		}
	}
}
