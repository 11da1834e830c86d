//go:build programs || soak

package automation

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

const (
	configFile = "/etc/cpvip/cpvip.yaml"
	secretFile = "/etc/cpvip/secret"
)

// furnish gives a host its own /usr and package databases, and keeps them until its process ends.
const furnish = `
mkdir "$1/upper" "$1/work"
mount -t overlay -o "lowerdir=/usr,upperdir=$1/upper,workdir=$1/work" overlay /usr
mount -t tmpfs tmpfs /var/cache
mount -t tmpfs tmpfs /var/log
rm -f /usr/bin/systemctl /usr/bin/cpvip /usr/local/bin/cpvip /usr/lib/systemd/system/cpvip.service /usr/local/lib/systemd/system/cpvip.service
cp "$2" /usr/bin/systemctl
echo furnished
exec sleep infinity`

// machine is a node on which packages can be installed. It starts without cpvip.
type machine struct {
	*rig.Node
	t *testing.T
	// enter is the start of a command that runs there.
	enter []string
}

// newMachines returns a cluster with no apiserver.
func newMachines(t *testing.T, count int) (*rig.Cluster, []*machine) {
	t.Helper()
	if lab.Rootless() {
		t.Skip("installing packages needs root")
	}
	c := rig.New(t, rig.Options{Nodes: count, NoAPIServers: true})
	var machines []*machine
	for _, node := range c.Nodes {
		lab.Check(t, os.RemoveAll(node.Path("/etc/cpvip")))
		for _, own := range []string{"/var/lib/dpkg/status", "/var/lib/dpkg/updates/.keep", "/var/lib/rpm/.keep", "/etc/ufw/.keep", "/run/systemd/system/.keep"} {
			node.WriteFile(own, "")
		}
		keeper := node.Host.Start([]string{"sh", "-ec", furnish, "sh", lab.TempDir(t), rig.Checkout(t) + "/test/automation/testdata/systemctl"})
		keeper.AwaitOutput("furnished")
		m := &machine{Node: node, t: t, enter: []string{
			"nsenter", "--target", strconv.Itoa(keeper.PID()), "--mount", "--net", "--uts", "env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/run",
		}}
		t.Cleanup(m.stopDaemon)
		machines = append(machines, m)
	}
	return c, machines
}

func (m *machine) stopDaemon() {
	if pid := m.pid(); pid != 0 {
		lab.Check(m.t, syscall.Kill(pid, syscall.SIGKILL))
		lab.Eventually(m.t, "the daemon has ended", func() bool { return m.pid() == 0 })
	}
	if m.t.Failed() {
		m.t.Logf("log of %s:\n%s", m.Name, m.file("/run/cpvip.log"))
	}
}

func (m *machine) sh(script string) lab.Result {
	m.t.Helper()
	return m.Run(append(m.enter[:len(m.enter):len(m.enter)], "sh", "-c", script))
}

func (m *machine) mustSh(script string) string {
	m.t.Helper()
	result := m.sh(script)
	if result.Code != 0 {
		m.t.Fatalf("%s on %s: %+v", script, m.Name, result)
	}
	return strings.TrimSpace(result.Stdout)
}

// pid is the daemon's, or 0.
func (m *machine) pid() (pid int) {
	m.t.Helper()
	_, err := fmt.Sscanf(m.mustSh("systemctl show --property MainPID cpvip.service"), "MainPID=%d", &pid)
	lab.Check(m.t, err)
	return pid
}

// file returns a file's content, or "" if there is none.
func (m *machine) file(path string) string { return m.sh("cat " + path).Stdout }

func (m *machine) status() status.Status {
	m.t.Helper()
	s, err := m.TryStatus()
	lab.Check(m.t, err)
	return s
}

// requireInstalled checks what every kind of automation leaves on a control-plane node.
func (m *machine) requireInstalled() {
	m.t.Helper()
	m.mustSh("systemctl is-enabled cpvip.service")
	if got := m.mustSh("stat -c '%a %U' " + configFile + " " + secretFile); got != "600 root\n600 root" {
		m.t.Errorf("the files of %s have %q", m.Name, got)
	}
	if strings.Contains(m.file(configFile), rig.Secret) || !strings.Contains(m.file(secretFile), rig.Secret) {
		m.t.Errorf("on %s, the secret is not in its own file alone", m.Name)
	}
}
