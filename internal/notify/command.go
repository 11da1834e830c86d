package notify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/internal/text"
)

const (
	// maxOutput is how much of a command's output is logged.
	maxOutput = 2000
	// outputWait is how long a child that the command has left running may hold its output open.
	outputWait = 200 * time.Millisecond
	// readTime is the least that a busy host gets to read the program, however short the timeout is.
	readTime = 5 * time.Second
)

// Command is what to run.
type Command struct {
	// Words are the program and its arguments; nil for no command.
	Words   []string
	Timeout time.Duration
	// Variables returns those to add to the environment, each as NAME=value.
	Variables func() []string
}

// check fails if the program cannot be run. A fork blocks the whole process until the program is
// loaded, so this reads it first, in a way that can be abandoned if its file system hangs.
func (c Command) check(ctx context.Context) error {
	result := make(chan error, 1)
	go func() { result <- readProgram(c.Words[0]) }()
	err := errors.New("its file system does not answer")
	select {
	case err = <-result:
	case <-ctx.Done():
	case <-time.After(max(c.Timeout, readTime)):
	}
	if err != nil {
		return fmt.Errorf("notify cannot run %s: %w", c.Words[0], cause(err))
	}
	return nil
}

func readProgram(name string) error {
	path, err := exec.LookPath(name)
	if err != nil {
		return err
	}
	if file, err := os.Open(path); err == nil { // it need not be readable
		defer file.Close()
		_, _ = io.CopyN(io.Discard, file, 1)
	}
	return nil
}

// run returns an error with neither the arguments nor the output, since anyone may read the status.
func (c Command) run(ctx context.Context, event Event, logger *zap.Logger) error {
	if err := c.check(ctx); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	child := exec.CommandContext(limited, c.Words[0], c.Words[1:]...)
	child.Env = slices.Concat(slices.DeleteFunc(os.Environ(), isForTheDaemon), c.Variables(), []string{"CPVIP_EVENT=" + string(event)})
	output := text.Head{Limit: maxOutput}
	child.Dir, child.Stdout, child.Stderr, child.WaitDelay = "/", &output, &output, outputWait
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	child.Cancel = func() error { return syscall.Kill(-child.Process.Pid, syscall.SIGKILL) }
	err := child.Run()
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		logger.Info("ran notify for "+string(event), zap.String("output", strings.TrimSpace(output.String())))
		return nil
	case ctx.Err() != nil:
		err = errors.New("it was killed, since the daemon is stopping")
	case limited.Err() != nil:
		err = fmt.Errorf("it was killed after notifyTimeout, %v", c.Timeout)
	}
	err = fmt.Errorf("notify ran %s for %s, and it failed: %w", c.Words[0], event, cause(err))
	logger.Warn(err.Error(), zap.String("output", strings.TrimSpace(output.String())))
	return err
}

// isForTheDaemon keeps the command from speaking to systemd in the daemon's name.
func isForTheDaemon(variable string) bool {
	return strings.HasPrefix(variable, "NOTIFY_SOCKET=") || strings.HasPrefix(variable, "WATCHDOG_")
}

// cause leaves out the program's name, which the message already has.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	if execErr, ok := errors.AsType[*exec.Error](err); ok {
		return execErr.Err
	}
	return err
}
