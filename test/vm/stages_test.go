//go:build vm

package vm

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cpvip/cpvip/test/lab"
)

var (
	keep = flag.Bool("checkpoints", false, "save a checkpoint after each stage")
	from = flag.String("from", "", "go on from the checkpoint that an earlier run saved after this `stage`")
)

// patience is by the host's clock.
const patience = 10 * time.Minute

// crowded is the emulated processor of guests that share the host's cores. It
// lacks the features that are slow to emulate. High-resolution timers would
// interrupt it thousands of times a second.
var crowded = processor{
	"tcg", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt" + noCX16,
	"tsc=reliable highres=off no_timer_check nowatchdog init_on_alloc=0 norandmaps audit=0 cryptomgr.notests",
}

// Under emulation libfaketime slows all of QEMU's clocks by slowdown, so that
// Kubernetes' timeouts are met. Slowing only the counter, as TestGuest does,
// makes each timer interrupt the guest many times.
const (
	slowdown    = 4
	libfaketime = "/usr/lib/x86_64-linux-gnu/faketime/libfaketimeMT.so.1"
)

// cluster is the guests, their LAN, and the folder with their disks and checkpoints.
type cluster struct {
	system, folder string
	cpu            processor
	environment    []string // QEMU's
	// second is how long a guest's second lasts.
	second time.Duration
	lan    lan
	// client is the current stage's.
	client *client

	// cp4 replaces cp3.
	cp1, cp2, cp3, cp4, worker *node
	nodes                      []*node
}

// stage is a part of the cluster's life.
type stage struct {
	name string
	run  func(*cluster, *testing.T)
}

func newCluster(t *testing.T) *cluster {
	checkHost(t)
	t.Setenv("PATH", kubernetesFolder(t, newKubernetes)+":"+os.Getenv("PATH"))
	if _, err := exec.LookPath("qemu-img"); err != nil {
		t.Fatal("qemu-img is missing: apt-get install qemu-utils")
	}
	c := &cluster{system: systemDisk(t), cpu: bestProcessor(t), second: time.Second}
	c.folder = filepath.Join(c.system, "cluster")
	if c.cpu == emulated {
		if _, err := os.Stat(libfaketime); err != nil {
			t.Fatalf("%v: apt-get install libfaketime", err)
		}
		c.cpu, c.second = crowded, slowdown*time.Second
		c.environment = []string{"LD_PRELOAD=" + libfaketime, fmt.Sprintf("FAKETIME=+0 x%g", 1.0/slowdown)}
	}
	t.Logf("accelerator: %s; disks, checkpoints and consoles: %s", c.cpu.accelerator, c.folder)

	var taps []string
	add := func(name string, number int) *node {
		n := &node{cluster: c, name: name, number: number}
		c.nodes = append(c.nodes, n)
		for _, port := range bondPorts {
			taps = append(taps, n.tap(port))
		}
		return n
	}
	c.cp1, c.cp2, c.cp3, c.cp4, c.worker = add("cp1", 11), add("cp2", 12), add("cp3", 13), add("cp4", 14), add("worker", 21)
	c.lan = newLAN(t, taps)
	t.Cleanup(func() {
		for _, n := range c.running() {
			n.powerOff(t)
		}
	})
	return c
}

// runStages runs the stages in order, on new disks or from a checkpoint.
func (c *cluster) runStages(t *testing.T, all []stage) {
	wanted, err := regexp.Compile(*stages)
	lab.Check(t, err)
	last := slices.IndexFunc(all, func(s stage) bool { return s.name == *from })
	chosen := slices.DeleteFunc(slices.Clone(all[last+1:]), func(s stage) bool { return !wanted.MatchString(s.name) })
	switch {
	case len(chosen) == 0:
		t.Fatalf("no stage after %q matches %q", *from, *stages)
	case *from == "":
		c.makeDisks(t)
	default:
		c.restore(t, *from)
	}
	for _, s := range chosen {
		// A stage that reports an error but reaches its end leaves a cluster fit for the next.
		gaveUp := true
		passed := t.Run(s.name, func(t *testing.T) {
			s.run(c, t)
			gaveUp = false
		})
		if !passed {
			c.showLogs()
		}
		if !passed && gaveUp {
			if *keep {
				c.save(t, "Failed")
			}
			t.FailNow()
		}
		if *keep {
			c.save(t, s.name)
		}
	}
}

// makeDisks deletes the checkpoints, and builds the payload and an empty overlay for each guest.
func (c *cluster) makeDisks(t *testing.T) {
	root, dist := t.TempDir(), t.TempDir()
	addRelease(t, root, dist)
	addKubernetes(t, root, dist, oldKubernetes, newKubernetes)
	run(t, "env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-tags", "vm", "-o", filepath.Join(root, "agent"), "./test/vm/agent")
	run(t, "cp", "test/vm/testdata/boot.sh", filepath.Join(root, "run"))

	lab.Check(t, os.RemoveAll(c.folder))
	lab.Check(t, os.Mkdir(c.folder, 0o700))
	run(t, "mkfs.ext4", "-q", "-d", root, filepath.Join(c.folder, "payload"), "2G")
	for _, n := range c.nodes {
		run(t, "qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", filepath.Join(c.system, "disk"), n.file(".qcow2"))
	}
}

func (c *cluster) running() []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n.qemu == nil })
}

// save writes each running guest's memory and disk to a snapshot in its disk
// file. They are paused together, so none sees a gap.
func (c *cluster) save(t *testing.T, name string) {
	var names []string
	for _, n := range c.running() {
		n.pause(t)
	}
	for _, n := range c.running() {
		n.monitor(t, "savevm "+name)
		names = append(names, n.name)
	}
	lab.Check(t, os.WriteFile(filepath.Join(c.folder, name+".checkpoint"), []byte(strings.Join(names, " ")), 0o600))
	for _, n := range c.running() {
		n.resume(t)
	}
}

func (c *cluster) restore(t *testing.T, name string) {
	names, err := os.ReadFile(filepath.Join(c.folder, name+".checkpoint"))
	if err != nil {
		t.Fatalf("no earlier run saved a checkpoint after the stage %q: %v", name, err)
	}
	for _, n := range c.nodes {
		if slices.Contains(strings.Fields(string(names)), n.name) {
			n.start(t, "-loadvm", name)
		}
	}
	for _, n := range c.running() {
		n.resume(t)
	}
	for _, n := range c.running() {
		n.awaitAgent(t)
	}
}

// now is the time in the guests, which falls behind the host's under emulation.
func (c *cluster) now(t *testing.T) time.Time {
	t.Helper()
	seconds, err := strconv.ParseInt(c.running()[0].sh(t, "date +%s"), 10, 64)
	lab.Check(t, err)
	return time.Unix(seconds, 0)
}

// boot powers guests on, and waits for their agents.
func (c *cluster) boot(t *testing.T, now time.Time, nodes ...*node) {
	t.Helper()
	for _, n := range nodes {
		n.powerOn(t, now)
	}
	for _, n := range nodes {
		n.awaitAgent(t)
	}
}

func (c *cluster) showLogs() {
	for _, n := range c.running() {
		output, _ := n.try(`{ set +e; cpvip status; journalctl -u cpvip -u kubelet -n 20 -o cat; tail -n 8 /var/log/pods/*/*/*.log; } 2>&1 | cut -c-300`)
		fmt.Printf("--- %s\n%s\n", n.name, output)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if !within(t, patience, what, holds) {
		t.FailNow()
	}
}

// within reports an error, and returns false, unless the condition comes to hold in time.
// It asks seldom, since each question takes the guests' time.
func within(t *testing.T, limit time.Duration, what string, holds func() bool) bool {
	t.Helper()
	start := time.Now()
	for ; !holds(); time.Sleep(3 * time.Second) {
		if time.Since(start) > limit {
			t.Errorf("gave up waiting until %s", what)
			return false
		}
	}
	t.Logf("%s, after %s", what, time.Since(start).Round(time.Second))
	return true
}
