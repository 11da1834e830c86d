package doctor

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/netif"
	"github.com/cpvip/cpvip/vip"
)

// checkPrivileges assumes that a daemon that has not started would have this
// process's privileges. A running daemon evidently has enough.
func (x *exam) checkPrivileges(context.Context) []diag.Finding {
	var findings []diag.Finding
	if !x.daemon().running() {
		findings = x.checkLowPorts()
		if err := netif.CheckCapabilities(); err != nil && x.hasVIP() {
			return append(findings, diag.MissingCapability.New("%v", err))
		}
	}
	switch method, err := x.steering(); {
	case err != nil:
		findings = append(findings, diag.NoSteering.New("%s", strings.ReplaceAll(err.Error(), "\n", ", and ")))
	case method == config.SteeringNFTables:
		findings = append(findings, diag.NFTablesSteering.New("the VIP's ports are steered by nftables, to TCP port %d", x.Config.NFTablesPort()))
	}
	return findings
}

// findSteering returns the method that the daemon uses, or would. It is empty if that is not known.
func (x *exam) findSteering() (config.Steering, error) {
	if d := x.daemon(); d.running() || !x.hasVIP() || netif.CheckCapabilities() != nil {
		return config.Steering(d.status.Steering), nil
	}
	if x.Config.Steering == config.SteeringListen {
		return config.SteeringListen, nil
	}
	var failures error
	for _, method := range x.Config.SteeringMethods() {
		// It is never switched on, and port 0 avoids a clash with a daemon.
		trial, err := vip.OpenSteering(vip.Method(method), x.Config.VIPs, 0)
		if err == nil {
			return method, trial.Close()
		}
		failures = errors.Join(failures, err)
	}
	return "", failures
}

func (x *exam) checkLowPorts() []diag.Finding {
	if effective, err := netif.EffectiveCapabilities(); err != nil || effective.Has(unix.CAP_NET_BIND_SERVICE) {
		return nil
	}
	lowest := 1024
	if text, err := os.ReadFile("/proc/sys/net/ipv4/ip_unprivileged_port_start"); err == nil {
		lowest, _ = strconv.Atoi(strings.TrimSpace(string(text)))
	}
	var findings []diag.Finding
	for _, s := range x.Config.Services {
		if int(s.Port.First) < lowest && x.bindsAny(s, listenAddresses(s)) {
			findings = append(findings, diag.MissingCapability.New("service %s binds port %d, which needs CAP_NET_BIND_SERVICE", s.Name, s.Port.First).
				WithFix("Grant the daemon that capability, or run: sysctl net.ipv4.ip_unprivileged_port_start=%d", s.Port.First))
		}
	}
	return findings
}
