package rig

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/cpvip/cpvip/test/lab"
)

// binaryVariable names a cpvip to test in place of one built from the checkout.
const binaryVariable = "CPVIP_TEST_BINARY"

// Main runs a package's tests inside the lab, and exits.
func Main(m interface{ Run() int }) {
	Enter()
	// This process plays every apiserver and client, and must not starve among the daemons' threads.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), 8))
	os.Exit(m.Run())
}

// Enter is [lab.Enter] for a program that needs [Binary].
func Enter() {
	if !lab.Inside() && os.Getenv(binaryVariable) == "" {
		// Listing the packages fetches their modules, while there is still a network.
		if err := goInCheckout("list", "-deps", "./cmd/cpvip"); err != nil {
			fmt.Fprintln(os.Stderr, "rig:", err)
		}
	}
	lab.Enter()
}

// Binary returns the path of cpvip, which is built on the first call, with the
// race detector if the caller has it.
func Binary(t lab.TB) string {
	t.Helper()
	path, err := binary()
	if err != nil {
		t.Fatalf("rig: %v", err)
	}
	return path
}

var binary = sync.OnceValues(func() (string, error) {
	// In the lab's scratch space, any user can run it and it goes with the lab.
	path := filepath.Join(os.TempDir(), "cpvip")
	if prebuilt := os.Getenv(binaryVariable); prebuilt != "" {
		return path, CopyProgram(prebuilt, path)
	}
	if err := dependOnSources(); err != nil {
		return "", err
	}
	return path, goInCheckout("build", fmt.Sprintf("-race=%t", raceEnabled()), "-ldflags=-w", "-o", path, "./cmd/cpvip")
})

// CopyProgram makes a copy that any user can run.
func CopyProgram(from, to string) error {
	program, err := os.ReadFile(from)
	if err != nil {
		return fmt.Errorf("copy the program to test: %w", err)
	}
	return WriteProgram(to, program, 0o755)
}

// WriteProgram writes a file that is about to be run.
func WriteProgram(path string, content []byte, mode fs.FileMode) error {
	// A fork while the file is open would leave it too busy to run.
	syscall.ForkLock.Lock()
	defer syscall.ForkLock.Unlock()
	return os.WriteFile(path, content, mode)
}

func raceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// dependOnSources looks at the checkout, because "go test" reuses a result until
// a file changes that the test has looked at.
func dependOnSources() error {
	root, err := checkout()
	if err != nil {
		return err
	}
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
}

// Checkout returns the root of the source tree, for the files kept there.
func Checkout(t lab.TB) string {
	t.Helper()
	root, err := checkout()
	if err != nil {
		t.Fatalf("rig: %v", err)
	}
	return root
}

func checkout() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "test", "rig", "binary.go")); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("run this inside the checkout, or set %s", binaryVariable)
}

func goInCheckout(args ...string) error {
	root, err := checkout()
	if err != nil {
		return err
	}
	return goIn(root, args...)
}

func goIn(dir string, args ...string) error {
	cmd := exec.Command("go", args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return nil
}
