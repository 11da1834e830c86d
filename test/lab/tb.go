package lab

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
)

// TB is the part of testing.TB that the lab needs. [Run] gives a program one.
type TB interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// Run lets a program use the lab as a test does. It calls body, then the
// cleanups, and returns what failed, followed by what was logged.
func Run(body func(TB)) error {
	var run programRun
	for step := func() { body(&run) }; step != nil; step = run.nextCleanup() {
		var wg sync.WaitGroup
		wg.Go(step) // Fatalf ends the goroutine that calls it.
		wg.Wait()
	}
	if !run.Failed() {
		return nil
	}
	return errors.Join(append(run.failures, run.log...)...)
}

type programRun struct {
	mu            sync.Mutex
	failures, log []error
	cleanups      []func()
}

func (r *programRun) Helper() {}

func (r *programRun) Logf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log = append(r.log, fmt.Errorf(format, args...))
}

func (r *programRun) Errorf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures = append(r.failures, fmt.Errorf(format, args...))
}

func (r *programRun) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

func (r *programRun) Failed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.failures) > 0
}

func (r *programRun) Cleanup(cleanup func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, cleanup)
}

func (r *programRun) nextCleanup() func() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.cleanups) == 0 {
		return nil
	}
	last := r.cleanups[len(r.cleanups)-1]
	r.cleanups = r.cleanups[:len(r.cleanups)-1]
	return last
}
