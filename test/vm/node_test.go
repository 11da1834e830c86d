//go:build vm

package vm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
)

// node is a guest of the cluster.
type node struct {
	cluster *cluster
	name    string
	// number is the last byte of its IP address and of its MAC address.
	number int

	qemu     *exec.Cmd // nil while it is off
	commands *json.Encoder
	replies  *json.Decoder
}

// bondPorts are each guest's network cards.
var bondPorts = []string{"eth0", "eth1"}

func (n *node) tap(port string) string { return n.name + "-" + port }

func (n *node) address() string { return fmt.Sprintf("192.0.2.%d", n.number) }

func (n *node) file(extension string) string {
	return filepath.Join(n.cluster.folder, n.name+extension)
}

// start starts QEMU with the guest paused.
func (n *node) start(t *testing.T, options ...string) {
	t.Helper()
	c := n.cluster
	for i, port := range bondPorts {
		// QEMU empties the card's VLAN filter when it loads a checkpoint.
		options = append(options,
			"-netdev", fmt.Sprintf("tap,id=%s,script=no,downscript=no,ifname=%s", port, n.tap(port)),
			"-device", fmt.Sprintf("virtio-net-pci,netdev=%s,romfile=,ctrl_vlan=off,mac=02:00:00:00:%02x:%02x", port, i, n.number))
	}
	// One processor is much cheaper to emulate than two.
	qemu := exec.Command("qemu-system-x86_64", append(options,
		"-S", "-qmp", "stdio", "-accel", c.cpu.accelerator, "-cpu", c.cpu.model, "-smp", "1", "-m", "2000",
		"-nodefaults", "-display", "none", "-no-reboot", "-device", "virtio-rng-pci",
		"-kernel", filepath.Join(c.system, "kernel"), "-initrd", filepath.Join(c.system, "initrd"),
		"-append", fmt.Sprintf("root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off net.ifnames=0 cpvip.guest "+
			"systemd.hostname=%s node_address=%s %s", n.name, n.address(), c.cpu.kernelOptions),
		"-drive", "if=virtio,format=qcow2,cache=unsafe,file="+n.file(".qcow2"),
		"-drive", "if=virtio,format=raw,readonly=on,file="+filepath.Join(c.folder, "payload"),
		"-serial", "file:"+n.file(".console"), "-serial", "file:"+n.file(".agent"))...)
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	qemu.Env = append(os.Environ(), c.environment...)
	qemu.Stderr = os.Stderr
	input, err := qemu.StdinPipe()
	lab.Check(t, err)
	output, err := qemu.StdoutPipe()
	lab.Check(t, err)
	lab.Check(t, c.lan.enter(qemu.Start))
	n.qemu, n.commands, n.replies = qemu, json.NewEncoder(input), json.NewDecoder(output)
	n.control(t, "qmp_capabilities", struct{}{})
}

// control sends a command to QEMU, and returns the JSON of its result.
func (n *node) control(t *testing.T, command string, arguments any) string {
	t.Helper()
	lab.Check(t, n.commands.Encode(map[string]any{"execute": command, "arguments": arguments}))
	for {
		var reply struct{ Return, Error json.RawMessage }
		lab.Check(t, n.replies.Decode(&reply))
		if reply.Error != nil {
			t.Fatalf("%s: QEMU refused %s: %s", n.name, command, reply.Error)
		}
		if reply.Return != nil {
			return string(reply.Return)
		}
	}
}

func (n *node) pause(t *testing.T)  { n.control(t, "stop", struct{}{}) }
func (n *node) resume(t *testing.T) { n.control(t, "cont", struct{}{}) }

// monitor runs a command of QEMU's monitor that prints nothing when it succeeds.
func (n *node) monitor(t *testing.T, command string) {
	t.Helper()
	if problem := n.control(t, "human-monitor-command", map[string]string{"command-line": command}); problem != `""` {
		t.Fatalf("%s: %s: %s", n.name, command, problem)
	}
}

// powerOn boots the guest with its clock at now.
func (n *node) powerOn(t *testing.T, now time.Time) {
	t.Helper()
	n.start(t, "-rtc", "base="+now.UTC().Format("2006-01-02T15:04:05"))
	n.resume(t)
}

func (n *node) awaitAgent(t *testing.T) {
	t.Helper()
	eventually(t, n.name+" has booted", func() bool {
		if console, _ := os.ReadFile(n.file(".console")); strings.Contains(string(console), "Kernel panic") {
			t.Fatalf("the kernel of %s panicked:\n%s", n.name, console)
		}
		_, err := n.try("true")
		return err == nil
	})
}

// powerOff stops the guest with no warning. SIGTERM is for QEMU alone, which
// closes the disk file so that its snapshots stay usable.
func (n *node) powerOff(t *testing.T) {
	t.Helper()
	qemu := n.qemu
	n.qemu = nil
	lab.Check(t, qemu.Process.Signal(syscall.SIGTERM))
	lab.Check(t, qemu.Wait())
}

// try runs a bash script in the guest, and returns all that it printed.
func (n *node) try(script string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 4*patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+n.address()+":7000", strings.NewReader(script))
	if err != nil {
		return "", err
	}
	transport := http.Transport{DialContext: n.cluster.lan.dial, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	output, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New("the script failed")
	}
	return strings.TrimSpace(string(output)), err
}

// sh runs a bash script that must succeed.
func (n *node) sh(t *testing.T, script string) string {
	t.Helper()
	return n.background(t, script)()
}

// background starts a bash script that must succeed. wait returns its output.
func (n *node) background(t *testing.T, script string) (wait func() string) {
	var output string
	done := make(chan error, 1)
	go func() {
		var err error
		output, err = n.try(script)
		done <- err
	}()
	return func() string {
		t.Helper()
		if err := <-done; err != nil {
			t.Fatalf("%s: %s: %v\n%s", n.name, script, err, output)
		}
		return output
	}
}

// status is empty while no daemon answers. It is read by HTTP, which spares the
// emulator starting a program.
func (n *node) status() (s status.Status) {
	n.readStatus(&s)
	return s
}

func (n *node) readStatus(into any) {
	client := http.Client{Transport: &http.Transport{DialContext: n.cluster.lan.dial, DisableKeepAlives: true}, Timeout: time.Minute}
	if response, err := client.Get("http://" + n.address() + ":7641/status"); err == nil {
		defer response.Body.Close()
		_ = json.NewDecoder(response.Body).Decode(into)
	}
}
