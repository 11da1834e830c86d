package hostroute

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/reexec"
)

// GuardFlag makes `cpvip run` call RunGuard with the flag's value.
const GuardFlag = "guard-routes"

const guardInterval = 500 * time.Millisecond

// Guard is a process that removes the routes when the VIP's lease ends, as after the daemon was killed or frozen.
// The kernel cannot tie every route to an address. Where it can, it tells no routing daemon of the removal.
type Guard struct {
	process *os.Process
	ended   chan struct{}
}

// StartGuard runs this program again, as a child. The host must have the VIPs.
func StartGuard(r Routes) (*Guard, error) {
	routes, _ := json.Marshal(r) // no field's type can fail
	child := exec.Command(reexec.RunningProgram, "run", "--"+GuardFlag, string(routes))
	child.Args[0], child.Env = os.Args[0], append(os.Environ(), "GOMAXPROCS=1")
	// In a session of its own, it does not get the signals for the daemon's process group.
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := child.Start(); err != nil {
		return nil, fmt.Errorf("start the process that removes the route after a crash: %w", err)
	}
	g := &Guard{process: child.Process, ended: make(chan struct{})}
	go func() {
		defer close(g.ended)
		_ = child.Wait() // Running shows that it has ended
	}()
	return g, nil
}

// Running is false for nil.
func (g *Guard) Running() bool {
	if g == nil {
		return false
	}
	select {
	case <-g.ended:
		return false
	default:
		return true
	}
}

// Stop ends the guard, if there is one, and leaves the routes.
func (g *Guard) Stop() {
	if g != nil {
		_ = g.process.Kill() // it may have ended
		<-g.ended
	}
}

// RunGuard is the guard's process. It returns once it has removed the routes, or ctx has ended.
func RunGuard(ctx context.Context, routes string) error {
	var r Routes
	if err := json.Unmarshal([]byte(routes), &r); err != nil || len(r.VIPs) == 0 {
		return fmt.Errorf("--%s is for cpvip's own use", GuardFlag)
	}
	reexec.Rename(filepath.Base(os.Args[0]) + "-guard")
	for r.isLeased() {
		if !async.Sleep(ctx, guardInterval) {
			return nil
		}
	}
	_, err := r.Remove()
	return err
}
