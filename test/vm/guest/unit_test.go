//go:build vm && guest

package guest

import (
	"os"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/internal/status"
)

const drainsPath = "/var/lib/cpvip/drains.json"

// TestPackageUnderSystemd follows the deb from installing to removal, beside a
// second node that shows who takes over.
func TestPackageUnderSystemd(t *testing.T) {
	installPackage(t)
	serveGreetings(t)
	config := balancerConfig(vip, nodeAddress) + "peers: [" + nodeAddress + ", " + peerAddress + "]\n"

	step(t, "installing starts nothing", func(t *testing.T) {
		expect(t, "systemctl show cpvip -p ActiveState -p UnitFileState", "ActiveState=inactive\nUnitFileState=disabled")
		t.Log(sh(t, "systemd-analyze security --threshold=30 cpvip >/run/security; tail -n 1 /run/security"))
	})
	step(t, "a wrong config fails the start", func(t *testing.T) {
		write(t, configPath, "vip: nonsense\n")
		sh(t, "if systemctl start cpvip; then exit 1; fi; systemctl stop cpvip; journalctl --sync")
		expect(t, "journalctl -u cpvip", "nonsense")
	})
	step(t, "start", func(t *testing.T) {
		write(t, configPath, config)
		sh(t, "systemctl enable --now cpvip")
		if currentStatus().Node != "cp1" {
			t.Fatal("systemd was told READY before the daemon answered")
		}
		awaitRole(t, status.RoleHolder)
		awaitGreeting(t, vip, "balanced")
		expect(t, "cat /proc/"+mainPID(t)+"/oom_score_adj", "-1000")
		expect(t, "cat /sys/fs/cgroup/cpvip.service/cpu.weight", "1000")
	})
	startPeer(t)
	step(t, "reload", func(t *testing.T) {
		before := mainPID(t)
		write(t, configPath, "vip: nonsense\n")
		sh(t, "! systemctl reload cpvip")
		write(t, configPath, strings.Replace(config, "name: api", "name: renamed", 1))
		sh(t, "systemctl reload cpvip")
		expect(t, "cpvip status", "renamed")
		if after := mainPID(t); after != before {
			t.Errorf("process %s became %s", before, after)
		}
	})
	step(t, "a drain is saved", func(t *testing.T) {
		sh(t, "cpvip wait --for healthy --timeout 2m; cpvip drain cp2 --timeout 0")
		eventually(t, "the drain is on the disk", func() bool {
			saved, _ := os.ReadFile(drainsPath)
			return strings.Contains(string(saved), peerAddress)
		})
		sh(t, "cpvip undrain cp2")
	})
	step(t, "notify runs in the sandbox", func(t *testing.T) {
		takeVIP(t)
		write(t, configPath, config+"notify: [/bin/sh, -c, 'echo $CPVIP_EVENT $NOTIFY_SOCKET >>/var/lib/cpvip/moves']\n")
		sh(t, "systemctl reload cpvip; systemctl stop cpvip")
		if moves := sh(t, "cat /var/lib/cpvip/moves"); moves != "release" {
			t.Errorf("the stop ran %q", moves)
		}
		expect(t, "cpvip events", "cpvip stopped on cp1")
		write(t, configPath, config)
		sh(t, "systemctl start cpvip")
	})
	step(t, "SIGKILL", func(t *testing.T) {
		crash(t, "KILL", "Failed with result 'signal'")
	})
	step(t, "SIGSTOP", func(t *testing.T) {
		crash(t, "STOP", "Watchdog timeout")
	})
	step(t, "upgrading restarts nothing", func(t *testing.T) {
		takeVIP(t)
		before := mainPID(t)
		sh(t, "dpkg --install /payload/upgrade.deb")
		if after := mainPID(t); after != before {
			t.Errorf("process %s became %s", before, after)
		}
		expect(t, "systemctl show cpvip -p UnitFileState -p NeedDaemonReload", "UnitFileState=enabled\nNeedDaemonReload=no")
	})
	step(t, "cpvip restart runs the new program, and keeps the connections", func(t *testing.T) {
		before, transitions := mainPID(t), currentStatus().Counters.Transitions
		restarts := sh(t, "systemctl show cpvip -p NRestarts")
		program := "readlink /proc/" + before + "/exe"
		expect(t, program, "(deleted)")
		stillEchoes := openEcho(t)
		expect(t, "cpvip restart", "restarted in place")
		stillEchoes()
		// The new program must go on feeding the watchdog, whose time is 10 s.
		watchdog := sh(t, "systemctl show cpvip -p WatchdogTimestampMonotonic")
		eventually(t, "the watchdog is fed", func() bool { return sh(t, "systemctl show cpvip -p WatchdogTimestampMonotonic") != watchdog })
		expect(t, "systemctl show cpvip -p NRestarts", restarts)
		if s := currentStatus(); mainPID(t) != before || sh(t, program) != "/usr/bin/cpvip" || s.Counters.Transitions != transitions || s.Steering != "bpf" {
			t.Errorf("the process, the program or the VIP is not as it should be: %+v", s)
		}
		sh(t, "systemctl reload cpvip; cpvip wait --for healthy --timeout 2m")
		stillEchoes()
	})
	step(t, "systemctl restart", func(t *testing.T) {
		sh(t, "systemctl restart cpvip; cpvip wait --for healthy --timeout 2m")
		awaitGreeting(t, vip, "balanced")
	})
	step(t, "removal hands over and keeps the config", func(t *testing.T) {
		takeVIP(t)
		sh(t, "dpkg --purge cpvip")
		expect(t, "systemctl show cpvip -p LoadState -p MainPID", "MainPID=0\nLoadState=not-found")
		if left := sh(t, "ip address show to "+vip+"; nft list tables | grep cpvip || true; find /etc/systemd -name 'cpvip*'; find /run -maxdepth 1 -name cpvip"); left != "" {
			t.Errorf("left behind:\n%s", left)
		}
		if _, err := os.Stat(configPath); err != nil {
			t.Error(err)
		}
		awaitGreeting(t, vip, "balanced")
	})
}

// step runs a subtest on which the later ones build.
func step(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	if !t.Run(name, test) {
		t.FailNow()
	}
}

func mainPID(t *testing.T) string {
	t.Helper()
	return sh(t, "systemctl show cpvip -p MainPID --value")
}

// takeVIP makes this node the holder, with the peer ready to follow it.
func takeVIP(t *testing.T) {
	t.Helper()
	sh(t, "cpvip wait --for healthy --timeout 2m")
	if currentStatus().Role != status.RoleHolder {
		// The holder hears of a restarted node a moment after that node hears of it.
		eventually(t, "the holder hands over", func() bool {
			_, err := try("cpvip handover cp1")
			return err == nil
		})
	}
	awaitRole(t, status.RoleHolder)
}

// crash signals the holder's daemon, and sees systemd notice, clean up and restart it.
func crash(t *testing.T, signal, logged string) {
	takeVIP(t)
	before := mainPID(t)
	journal := "journalctl -u cpvip -o cat --after-cursor '" + sh(t, "journalctl -n 0 -q --show-cursor | sed 's/.*cursor: //'") + "'"
	sh(t, "kill -s "+signal+" "+before)
	eventually(t, "systemd has restarted it", func() bool {
		pid := mainPID(t)
		return pid != before && pid != "0" && currentStatus().Node != ""
	})
	expect(t, journal, logged)
	t.Log(sh(t, journal+" | grep 'Failed with result'"))
	// The lease may have ended first, so what cleanup found can differ.
	t.Log(sh(t, journal+" | grep -E '^removed the VIP|^nothing to clean up: the VIP'"))
	sh(t, "cpvip wait --for healthy --timeout 2m")
	awaitGreeting(t, vip, "balanced")
	holders := sh(t, "ip -o address show to "+vip+"; ip -n peer -o address show to "+vip)
	if strings.Count(holders, vip) != 1 {
		t.Errorf("want the VIP on one node:\n%s", holders)
	}
}
