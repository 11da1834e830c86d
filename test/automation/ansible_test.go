//go:build programs

package automation

import (
	"slices"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func TestTheRoleSetsUpANewClusterAndThenChangesNothing(t *testing.T) {
	t.Parallel()
	c, machines := newMachines(t, 3)
	cp1, cp2, worker := machines[0], machines[1], machines[2]
	url, checksum := publish(t, c, packageFile(t, "rpm"))
	a := newController(t, c)
	a.add("cp1", cp1, vars{"cpvip_package": packageFile(t, "deb"), "cpvip_wait_for": "vip"})
	a.add("cp2", cp2, vars{"cpvip_package": packageFile(t, "tar.gz")})
	a.add("worker1", worker, vars{"cpvip_package": url, "cpvip_package_checksum": "sha256:" + checksum})
	const all = "cp1,cp2,worker1"

	a.play(all, a.vault()...).succeeds(slices.Concat(
		changed("cp1", copyPackage, install, writeSecret, writeConfig, startUnit),
		changed("cp2", copyPackage, install, makeFolder, writeSecret, writeConfig, startUnit),
		changed("worker1", downloadPackage, install, writeConfig, startUnit))...)
	if !cp1.Holds() {
		t.Error("the endpoint is not there for kubeadm init")
	}
	cp1.requireInstalled()
	cp2.requireInstalled()
	cp1.mustSh("dpkg --status cpvip")
	cp1.mustSh("cd /usr/share/cpvip && for part in ansible cloud-init cluster-api; do diff -r $part " + rig.Checkout(t) + "/deploy/$part || exit; done")
	worker.mustSh("rpm --query cpvip && systemctl is-enabled cpvip.service && test ! -e " + secretFile)
	if role := worker.status().Role; role != status.RoleNone {
		t.Errorf("the worker's role is %s", role)
	}
	cp2.AwaitStatus("the nodes share a secret", func(s status.Status) bool { return rig.CountAlive(s) == 2 })

	cp2.API.Start()
	c.AwaitServing()
	c.ForbidMoves()
	// Without Vault, the same secret gives the same file.
	a.play(all).succeeds()
}

func TestTheRoleChangesARunningNode(t *testing.T) {
	t.Parallel()
	n := newServingNode(t)
	own := n.hosts["cp1"]

	t.Log("a wrong config changes nothing, not even the secret")
	before := n.files()
	own["cpvip_secret"] = []string{rig.Secret, "#2 '" + rig.Secret + `" é`}
	n.config["failoverTime"] = 700
	n.play("cp1").fails("failoverTime", "has no unit")
	if n.files() != before {
		t.Error("the files changed")
	}

	t.Log("these need only a reload")
	n.config["failoverTime"] = "700ms"
	lab.RequirePhrases(t, n.play("cp1").succeeds(changed("cp1", writeSecret, writeConfig, reload)...).Stdout, `\"secretFile\"`, `\"failoverTime\"`)
	n.requireUndisturbed(t)

	t.Log("this key needs a restart, and an interrupted run has written it already")
	n.config["log"] = vars{"format": "console"}
	n.mustSh(`sed -i 's/^vip:/log:\n  format: console\n&/' ` + configFile)
	n.play("cp1").succeeds(changed("cp1", restart)...)
	n.requireUndisturbed(t)

	t.Log("a refused reload is undone")
	before = n.files()
	taken := n.Listen("tcp", "127.0.0.1:0").Addr().String()
	n.config["services"] = []vars{{"name": "kube-apiserver", "port": 6443}, {"name": "other", "address": "127.0.0.1", "port": strings.TrimPrefix(taken, "127.0.0.1:")}}
	n.play("cp1").fails("cannot listen on "+taken, "The old files are back")
	if s := n.status(); n.files() != before || s.Config.ReloadError != "" {
		t.Errorf("the refused config is still there: %q", s.Config.ReloadError)
	}
	n.requireUndisturbed(t)
}
