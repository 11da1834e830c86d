package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/diag"
)

const (
	kubeVIPManifest = "/etc/kubernetes/manifests/kube-vip.yaml"
	// enoughDescriptors allow about 4,000 connections, a cluster of a few hundred nodes.
	enoughDescriptors = 8192
)

// vipManagers are the other programs that manage a VIP, with how to stop each.
var vipManagers = []struct{ name, fix string }{
	{"keepalived", "Once cpvip runs on every node: systemctl disable --now keepalived (or remove its static pod), on the holder last."},
	{"kube-vip", "Once cpvip runs on every node: move " + kubeVIPManifest + " away (or delete the DaemonSet), on the holder last."},
}

func (x *exam) checkRivals(context.Context) []diag.Finding {
	processes, err := x.processes()
	if err != nil {
		return unchecked("the running programs", err)
	}
	var findings []diag.Finding
	for _, manager := range vipManagers {
		var running []string
		for _, process := range processes {
			if process.Name == manager.name {
				running = append(running, process.String())
			}
		}
		if len(running) > 0 {
			findings = append(findings, diag.RivalRunning.New("still running: %s", list(running)).
				WithFix("%s If it manages only other addresses, leave it.", manager.fix))
		}
	}
	return findings
}

func (x *exam) checkKubelet(context.Context) []diag.Finding {
	processes, err := x.processes()
	if err != nil {
		return unchecked("the kubelet", err)
	}
	address := "ADDRESS"
	if network, _ := x.network(); len(network.Places) > 0 {
		address = network.Places[0].Address.String()
	}
	var findings []diag.Finding
	for _, process := range processes {
		if process.Name != "kubelet" {
			continue
		}
		given := flagValue(process.Arguments(), "--node-ip")
		seen := fmt.Sprintf("%s runs with no --node-ip", process)
		if slices.ContainsFunc(strings.Split(given, ","), x.isUnsafeNodeIP) {
			if given != "" {
				seen = fmt.Sprintf("%s runs with --node-ip=%s, which is not the node's own address", process, given)
			}
			findings = append(findings, diag.KubeletNodeIP.New("%s", seen).WithFix(
				"Put KUBELET_EXTRA_ARGS=--node-ip=%s in /etc/default/kubelet (or /etc/sysconfig/kubelet), and restart the kubelet.", address))
		}
	}
	return findings
}

// isUnsafeNodeIP reports whether a value of --node-ip leaves the choice to the kubelet, or is a VIP.
func (x *exam) isUnsafeNodeIP(value string) bool {
	addr, err := netip.ParseAddr(value)
	return err != nil || addr.IsUnspecified() || x.isVIP(addr)
}

// flagValue returns the last value that a command line gives a flag.
func flagValue(arguments []string, flag string) (value string) {
	for i, argument := range arguments {
		if rest, ok := strings.CutPrefix(argument, flag+"="); ok {
			value = rest
		} else if argument == flag && i+1 < len(arguments) {
			value = arguments[i+1]
		}
	}
	return value
}

func (x *exam) checkSecrets(context.Context) []diag.Finding {
	paths := []string{x.Config.SecretFile}
	if len(x.Config.Secrets) > 0 {
		paths = append(paths, x.Config.Path)
	}
	for _, service := range x.Config.Services {
		paths = append(paths, service.Check.KeyFile, service.Check.TokenFile)
	}
	for _, router := range x.Config.BGP.Routers {
		paths = append(paths, router.PasswordFile)
	}
	var findings []diag.Finding
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&unix.S_IROTH != 0 {
			findings = append(findings, diag.SecretReadable.New("%s contains a secret, and has mode %04o", path, info.Mode().Perm()).
				WithFix("Run: chmod 600 %s", shellescape.Quote(path)))
		}
	}
	return append(findings, x.checkOwners()...)
}

// checkOwners finds the files that root can read here, and could not without CAP_DAC_OVERRIDE.
func (x *exam) checkOwners() (findings []diag.Finding) {
	if !x.hasVIP() || os.Geteuid() != 0 || x.daemon().running() {
		return nil
	}
	for _, path := range append([]string{x.Config.Path}, x.Config.Files()...) {
		var file unix.Stat_t
		if unix.Stat(path, &file) == nil && file.Uid != 0 && file.Mode&unix.S_IROTH == 0 && (file.Gid != 0 || file.Mode&unix.S_IRGRP == 0) {
			findings = append(findings, diag.FileNotRoots.New("%s belongs to user %d, and has mode %04o", path, file.Uid, file.Mode&0o777).
				WithFix("Run: chown root %s", shellescape.Quote(path)))
		}
	}
	return findings
}

func (x *exam) checkLimits(context.Context) []diag.Finding {
	// Go raises its soft limit to the hard one, so this process shows what a daemon started here would get.
	whose, pid := "a daemon started from here would have", os.Getpid()
	if d := x.daemon(); d.running() {
		whose, pid = "the daemon has", d.pid
	}
	process, err := procfs.NewProc(pid)
	if err != nil {
		return unchecked("the daemon's descriptor limit", errNotVisible)
	}
	limits, err := process.Limits()
	if err != nil {
		return unchecked("the daemon's descriptor limit", err)
	}
	// Go may leave the soft limit one short of the hard one.
	if limits.OpenFiles >= enoughDescriptors-1 {
		return nil
	}
	return []diag.Finding{diag.LowDescriptorLimit.New("%s a limit of %d descriptors, enough for fewer than %d connections",
		whose, limits.OpenFiles, (limits.OpenFiles+1)/2)}
}

var errNotVisible = errors.New("its process cannot be seen from here")
