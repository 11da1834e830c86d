//go:build soak

package automation

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func TestTheRoleShowsAnUpgradeAndThenMakesItInPlace(t *testing.T) {
	t.Parallel()
	n := newServingNode(t)
	before := n.files()
	n.hosts["cp1"]["cpvip_package"] = newerPackage(t)
	n.hosts["cp1"]["cpvip_secret"] = "a-new-" + rig.Secret
	n.config["failoverTime"] = "700ms"
	lab.RequirePhrases(t, n.play("cp1", "--check").succeeds(changed("cp1", copyPackage, writeSecret, writeConfig, wouldStart)...).Stdout, "+failoverTime: 700ms")
	if n.files() != before {
		t.Error("check mode changed the files")
	}
	n.play("cp1").succeeds(changed("cp1", copyPackage, install, writeSecret, writeConfig, reload, restart)...)
	n.mustSh(fmt.Sprintf("cmp /proc/%d/exe /usr/local/bin/cpvip", n.pid()))
	n.requireUndisturbed(t)
}

func TestTheRoleFinishesAnInterruptedUpgrade(t *testing.T) {
	t.Parallel()
	n := newServingNode(t)

	t.Log("it ended after the copy")
	newer := newerPackage(t)
	n.hosts["cp1"]["cpvip_package"] = newer
	n.mustSh("cp " + newer + " /var/cache/cpvip-package.tar.gz")
	n.play("cp1").succeeds(changed("cp1", install, restart)...)

	t.Log("it ended after the install")
	n.hosts["cp1"]["cpvip_package"] = packageFile(t, "tar.gz")
	n.mustSh("p=/var/cache/cpvip-package && cp " + packageFile(t, "tar.gz") + " $p.tar.gz && tar -xzf $p.tar.gz -C /usr/local --strip-components=1 && " +
		"sha256sum $p.tar.gz /usr/local/bin/cpvip >$p.sha256")
	n.play("cp1", "--check").succeeds(changed("cp1", wouldStart)...)
	n.play("cp1").succeeds(changed("cp1", restart)...)
	n.play("cp1").succeeds()
	n.requireUndisturbed(t)
}

func TestTheRoleUndoesAChangeThatStopsTheService(t *testing.T) {
	t.Parallel()
	n := newServingNode(t)
	before := n.files()
	n.hosts["cp1"]["cpvip_wait_seconds"] = 2
	n.config["services"] = []vars{{"name": "kube-apiserver", "port": 6443, "backendPort": 6444}}
	n.play("cp1").fails("down", "The old files are back")
	if n.files() != before {
		t.Error("the files changed")
	}
	n.cluster.AwaitServing()
}

func TestTheRoleTakesOverAConfigWithoutShowingItsSecret(t *testing.T) {
	t.Parallel()
	n := newServingNode(t)
	n.mustSh("echo '{vip: 192.0.2.100, secret: " + rig.Secret + "}' >" + configFile + " && rm " + secretFile + " && /usr/local/bin/cpvip reload")
	if result := n.play("cp1"); result.Code != 0 {
		t.Fatal(result.outline())
	}
	n.requireInstalled()
	n.requireUndisturbed(t)
}

func TestTheRoleMovesTheVIPOnlyIfAllowed(t *testing.T) {
	t.Parallel()
	c, machines := newMachines(t, 2)
	a := newController(t, c)
	config := vars{"vip": rig.VIP.String(), "peers": []string{"192.0.2.11", "192.0.2.12"}}
	for _, m := range machines {
		a.add(m.Name, m, vars{"cpvip_package": packageFile(t, "deb"), "cpvip_config": config, "cpvip_wait_for": "vip"})
		m.API.Start()
	}
	if result := a.play("cp1,cp2"); result.Code != 0 {
		t.Fatal(result.outline())
	}
	machines[0].AwaitStatus("all is well", func(s status.Status) bool { return s.Health() == status.Healthy && s.Role == status.RoleHolder })

	config["steering"] = "nftables"
	if outline := a.play("cp1,cp2").fails("steering", "The old files are back").outline(); strings.Contains(outline, "cp2") || !machines[0].Holds() {
		t.Errorf("the run went on, or the VIP moved:\n%s", outline)
	}
	a.play("cp1,cp2", "-e", "cpvip_allow_handover=true").succeeds(slices.Concat(
		changed("cp1", writeConfig, handOver, restart), changed("cp2", writeConfig, handOver, restart))...)
	c.AwaitServing()
}

func TestTheRoleRefusesWrongUse(t *testing.T) {
	t.Parallel()
	c, machines := newMachines(t, 2)
	m := machines[0]
	deb := packageFile(t, "deb")
	url, checksum := publish(t, c, deb)
	a := newController(t, c)
	for want, own := range map[string]vars{
		"must end in":               {"cpvip_package": "cpvip.zip"},
		"A URL needs":               {"cpvip_package": url},
		"only checked for a URL":    {"cpvip_package": deb, "cpvip_package_checksum": "sha256:" + checksum},
		"did not match":             {"cpvip_package": url, "cpvip_package_checksum": "sha256:" + strings.Repeat("0", 64)},
		"needs cpvip_secret":        {"cpvip_package": deb, "cpvip_secret": ""},
		"Remove secret and secretF": {"cpvip_package": deb, "cpvip_config": vars{"vip": "192.0.2.100", "secret": rig.Secret}},
	} {
		a.add("cp1", m, own)
		a.play("cp1").fails(want)
	}

	t.Log("check mode works on a new node")
	a.add("cp1", m, vars{"cpvip_package": url, "cpvip_package_checksum": "sha256:" + strings.Replace(url, packageName+".deb", "SHA256SUMS", 1)})
	a.play("cp1", "--check").succeeds(changed("cp1", downloadPackage, makeFolder, writeSecret, writeConfig, wouldStart)...)
	m.mustSh("test ! -e /etc/cpvip && test ! -e /usr/bin/cpvip && test ! -e /var/cache/cpvip-package.deb")

	m.WriteFile("/etc/kubernetes/manifests/cpvip.yaml", "")
	a.play("cp1").fails("static pod")
	m.mustSh("rm /etc/kubernetes/manifests/cpvip.yaml")

	a.add("cp1", m, vars{"cpvip_package": packageFile(t, "tar.gz"), "cpvip_secret": "hunter2"})
	if output := a.play("cp1").fails("fewer than 16 characters").Stdout; strings.Contains(output, "hunter2") {
		t.Error("the secret is in Ansible's output")
	}
	m.mustSh("test ! -e " + secretFile)

	a.hosts["cp1"]["cpvip_secret"] = rig.Secret
	a.play("cp1").succeeds(changed("cp1", makeFolder, writeSecret, writeConfig, startUnit)...)
	a.add("cp1", m, vars{"cpvip_package": deb})
	a.play("cp1").fails("Keep the package's format")

	a.add("cp2", machines[1], nil)
	a.playbook = c.Client.WriteFile("/run/together.yaml", "[{hosts: control_plane, gather_facts: false, roles: ["+rig.Checkout(t)+"/deploy/ansible/roles/cpvip]}]")
	lab.RequirePhrases(t, a.play("cp1,cp2").fails("serial: 1").outline(), "cp1 fatal", "cp2 fatal")
}
