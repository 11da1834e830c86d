//go:build vm

// Package vm tests in Debian guests in QEMU, since systemd, containerd and the
// kubelet change the machine that they run on. TestGuest boots one guest and runs
// the tests in ./guest there. TestCluster makes a Kubernetes cluster of several.
package vm

import (
	"bufio"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/test/lab"
)

var stages = flag.String("stages", "", "run only the guest's tests that match this `regexp`")

// programs says where each program that the host needs is to be had.
var programs = map[string]string{
	"qemu-system-x86_64": "apt-get install qemu-system-x86",
	"mkfs.ext4":          "apt-get install e2fsprogs",
	"micromamba":         "see https://mamba.readthedocs.io",
}

func TestGuest(t *testing.T) {
	checkHost(t)
	boot(t, systemDisk(t), payloadDisk(t))
}

func checkHost(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Fatal("the guest runs this machine's Kubernetes programs, so this machine must be amd64")
	}
	for program, source := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Fatalf("%s is missing: %s", program, source)
		}
	}
}

// systemDisk returns the folder with the guest's disk, kernel and initrd, which
// is kept between runs.
func systemDisk(t *testing.T) string {
	recipe, err := os.ReadFile("mkdisk.sh")
	lab.Check(t, err)
	digest := sha256.Sum256(recipe)
	folder := cached(t, fmt.Sprintf("%x", digest[:6]))
	if _, err := os.Stat(filepath.Join(folder, "disk")); err == nil {
		return folder
	}
	if _, err := exec.LookPath("debootstrap"); err != nil || os.Geteuid() != 0 {
		t.Fatal("building the guest's disk needs root and debootstrap (apt-get install debootstrap)")
	}
	t.Logf("building the guest's disk in %s, once", folder)
	run(t, "test/vm/mkdisk.sh", folder)
	return folder
}

// cached returns the path of a fixture that is kept between runs.
func cached(t *testing.T, name string) string {
	cache, err := os.UserCacheDir()
	lab.Check(t, err)
	return filepath.Join(cache, "cpvip-vm", name)
}

// processor is how the guest is run.
type processor struct{ accelerator, model, kernelOptions string }

// Under QEMU 7.2's emulation CMPXCHG16B can leave garbage in the flags, and Linux 6.12 then panics in its allocator.
const noCX16 = ",cx16=off"

var (
	native = processor{"kvm", "host", ""}
	// The kernel is told that its counter runs at 7.5 GHz, two or three times the
	// truth, so its clock is slow like all else, and Kubernetes' timeouts are met.
	emulated = processor{"tcg", "max,la57=off" + noCX16, "tsc=reliable tsc_early_khz=7500000"}
)

// bestProcessor uses KVM where that is usable. Some virtual machines have a
// /dev/kvm without the processor's support, and a guest hangs on it.
func bestProcessor(t *testing.T) processor {
	features, err := os.ReadFile("/proc/cpuinfo")
	lab.Check(t, err)
	if regexp.MustCompile(`\b(vmx|svm)\b`).Match(features) && unix.Access("/dev/kvm", unix.R_OK|unix.W_OK) == nil {
		return native
	}
	return emulated
}

// boot runs the guest until it powers off, and passes its tests' output on.
// Its writes to the disks are thrown away, and it has no network card.
func boot(t *testing.T, system, payload string) {
	console := filepath.Join(t.TempDir(), "console")
	cpu := bestProcessor(t)
	t.Log("accelerator:", cpu.accelerator)
	qemu := exec.CommandContext(t.Context(), "qemu-system-x86_64",
		"-accel", cpu.accelerator, "-cpu", cpu.model, "-smp", "2", "-m", "4096",
		"-nodefaults", "-nic", "none", "-display", "none", "-no-reboot", "-device", "virtio-rng-pci",
		"-kernel", filepath.Join(system, "kernel"), "-initrd", filepath.Join(system, "initrd"),
		"-append", "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off cpvip.guest "+cpu.kernelOptions,
		"-drive", "if=virtio,format=raw,snapshot=on,file="+filepath.Join(system, "disk"),
		"-drive", "if=virtio,format=raw,readonly=on,file="+payload,
		"-serial", "file:"+console, "-serial", "stdio")
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	qemu.Stderr = os.Stderr
	output, err := qemu.StdoutPipe()
	lab.Check(t, err)
	lab.Check(t, qemu.Start())

	passed, verdict := 0, ""
	for lines := bufio.NewScanner(output); lines.Scan(); {
		line := strings.TrimSpace(lines.Text())
		fmt.Println("guest|", strings.TrimRight(lines.Text(), "\r"))
		if strings.HasPrefix(line, "--- PASS") {
			passed++
		}
		if line == "PASS" || line == "FAIL" {
			verdict = line
		}
	}
	lab.Check(t, qemu.Wait())

	switch {
	case verdict == "":
		text, err := os.ReadFile(console)
		lab.Check(t, err)
		t.Fatalf("the guest stopped before its tests ended; its console:\n%s", text)
	case verdict == "FAIL":
		t.Fatal("a test failed in the guest")
	case passed == 0:
		t.Fatalf("no test in the guest matches %q", *stages)
	}
}

// run runs a program at the top of the checkout, and returns its output.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = "../.."
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}
