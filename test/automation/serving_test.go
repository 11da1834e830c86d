//go:build programs || soak

package automation

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/rig"
)

// servingNode is one node that the role has set up, with a client's watch through it.
type servingNode struct {
	*machine
	*controller
	config vars
	watch  *rig.Watch
}

func newServingNode(t *testing.T) *servingNode {
	c, machines := newMachines(t, 1)
	n := &servingNode{machine: machines[0], controller: newController(t, c), config: vars{"vip": rig.VIP.String()}}
	n.add("cp1", n.machine, vars{"cpvip_package": packageFile(t, "tar.gz"), "cpvip_config": n.config})
	n.API.Start()
	n.play("cp1").succeeds(changed("cp1", copyPackage, install, makeFolder, writeSecret, writeConfig, startUnit)...)
	n.AwaitStatus("the node is healthy", func(s status.Status) bool { return s.Health() == status.Healthy })
	n.watch = c.OpenWatch(c.Client, c.Endpoint())
	return n
}

// files describes what the role writes, so that any change shows.
func (n *servingNode) files() string {
	return n.mustSh("cd /etc/cpvip && stat -c '%n %a' * && sha256sum *")
}

func (n *servingNode) requireUndisturbed(t *testing.T) {
	t.Helper()
	if !n.watch.Open() {
		t.Errorf("the client's watch ended: %v", n.watch.Err())
	}
	if want := "(hash " + n.status().Config.Hash + ")"; !strings.Contains(n.mustSh("/usr/local/bin/cpvip validate"), want) {
		t.Errorf("the daemon does not run the config on the disk")
	}
}

// newerPackage has a program that differs from the release's by one byte at its end.
func newerPackage(t *testing.T) string {
	dir := t.TempDir()
	script := `cd "$1" && tar -xzf "$2" && echo >>"$(echo */bin/cpvip)" && tar -c cpvip_* | gzip -1 >newer.tar.gz`
	if output, err := exec.CommandContext(t.Context(), "sh", "-c", script, "sh", dir, packageFile(t, "tar.gz")).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return filepath.Join(dir, "newer.tar.gz")
}
