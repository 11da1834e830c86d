// Package reexec replaces a running program with another in the same process.
// The new one is given a state, and the descriptors that the old one kept.
package reexec

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// stateVariable names the descriptor that has the state.
const stateVariable = "CPVIP_RESTART_STATE"

// RunningProgram is a path at which this program can be run, even if its file has been replaced.
const RunningProgram = "/proc/self/exe"

// Path returns where the running program is installed. Call it before that file can be replaced.
func Path() (string, error) {
	running, err := os.Stat(RunningProgram)
	if err != nil {
		return "", err
	}
	// A symbolic link by which it was started may be pointed at the next release.
	if path, err := exec.LookPath(os.Args[0]); err == nil {
		if named, err := os.Stat(path); err == nil && os.SameFile(named, running) {
			return filepath.Abs(path)
		}
	}
	return os.Executable()
}

// KeepProgram returns a descriptor for the running program, which works even if its file is deleted.
func KeepProgram() (int, error) { return unix.Open(RunningProgram, unix.O_PATH, 0) }

// PathOf returns the path at which the result of KeepProgram can be run.
func PathOf(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// Rename sets the name that ps shows, which is a number after a program was run by PathOf.
func Rename(name string) { _ = os.WriteFile("/proc/self/comm", []byte(name), 0) }

// Exec runs program in this process, with the same arguments. It returns only if it cannot.
func Exec(program string, state []byte) error {
	fd, err := unix.MemfdCreate("cpvip-state", 0)
	if err != nil {
		return fmt.Errorf("saving the state: %w", err)
	}
	file := os.NewFile(uintptr(fd), "state")
	defer file.Close()
	if _, err := file.WriteAt(state, 0); err != nil {
		return fmt.Errorf("saving the state: %w", err)
	}
	// Otherwise Go puts back the limit that it found at its start, which the kept descriptors may exceed.
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
		_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
	}
	return fmt.Errorf("running %s: %w", program, syscall.Exec(program, os.Args, append(os.Environ(), stateVariable+"="+strconv.Itoa(fd))))
}

// State returns what was given to Exec, or nil if this program was not started that way.
func State() ([]byte, error) {
	value, inherited := os.LookupEnv(stateVariable)
	if !inherited {
		return nil, nil
	}
	fd, err := strconv.Atoi(value)
	if err = errors.Join(err, os.Unsetenv(stateVariable)); err != nil {
		return nil, fmt.Errorf("%s is for cpvip's own use, so unset it: %w", stateVariable, err)
	}
	file := os.NewFile(uintptr(fd), "state")
	defer file.Close()
	return io.ReadAll(file)
}
