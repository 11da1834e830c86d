package doctor

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/doctor/capture"
)

// checkRules looks for whatever takes a service's port on the VIP before cpvip can.
func (x *exam) checkRules(ctx context.Context) []diag.Finding {
	findings := x.capturedByIPVS()
	findings = append(findings, x.capturedByRules(ctx)...)
	if !slices.ContainsFunc(findings, func(f diag.Finding) bool { return f.Severity == diag.Failure }) {
		findings = append(findings, x.capturedOnHolder(ctx)...)
	}
	return findings
}

// captured is a failure, except in a range: NodePorts that the holder's own
// kube-proxy takes still reach their pods.
func captured(s config.Service, format string, args ...any) diag.Finding {
	finding := diag.PortCaptured.New(format, args...)
	if s.Port.IsRange() {
		return finding.WithSeverity(diag.Note)
	}
	return finding
}

func (x *exam) capturedByIPVS() []diag.Finding {
	var findings []diag.Finding
	for _, server := range capture.VirtualServers("/proc") {
		for _, s := range x.Config.Services {
			if x.isVIP(server.Addr()) && slices.Contains(s.Addresses, server.Addr()) && s.Port.Contains(server.Port()) {
				findings = append(findings, captured(s, "IPVS has a virtual server at %s", server).WithFix("Run: ipvsadm -D -t %s", server))
			}
		}
	}
	return findings
}

// rulesTimeout leaves time for capturedOnHolder.
const rulesTimeout = 6 * time.Second

func (x *exam) capturedByRules(ctx context.Context) []diag.Finding {
	ctx, cancel := context.WithTimeout(ctx, rulesTimeout)
	defer cancel()
	network, _ := x.network()
	var findings []diag.Finding
	for i, place := range network.Places {
		vip := x.Config.VIPs[i]
		services := slices.DeleteFunc(slices.Clone(x.Config.Services), func(s config.Service) bool { return !slices.Contains(s.Addresses, vip) })
		var ports []config.PortRange
		for _, s := range services {
			ports = append(ports, s.Port)
		}
		// The node's own address stands in for that of a client on its LAN.
		client := capture.Client{Address: place.Address, Interface: place.Interface, InterfaceIndex: place.Index}
		if x.Config.Routed() && len(place.Inbound) > 0 {
			if uplink, err := net.InterfaceByIndex(place.Inbound[0]); err == nil {
				client.Interface, client.InterfaceIndex = uplink.Name, uplink.Index
			}
		}
		if client.Address.BitLen() != vip.BitLen() {
			client.Address = vip.Next() // The node has no address of that family.
		}
		rules, err := capture.Try(ctx, client, vip, ports)
		if errors.Is(err, context.DeadlineExceeded) {
			return append(findings, diag.NotChecked.New("the NAT rules are too many to test in %v", rulesTimeout).
				WithFix("Run `cpvip doctor` on the holder, where it also follows a real connection."))
		} else if err != nil {
			return append(findings, unchecked("the NAT rules", err)...)
		}
		for j, s := range services {
			if rules[j] != "" {
				findings = append(findings, captured(s, "connections to %s, of service %s, are sent elsewhere by %s (`nft -a list ruleset` shows it)",
					net.JoinHostPort(vip.String(), s.Port.String()), s.Name, rules[j]))
			}
		}
	}
	return findings
}

// capturedOnHolder connects to each service on the holder, and checks where the connection went.
func (x *exam) capturedOnHolder(ctx context.Context) []diag.Finding {
	held := slices.DeleteFunc(x.frontends(), func(f frontend) bool { return !x.isVIP(f.address.Addr()) || !x.isLocal(f.address.Addr()) })
	return slices.Concat(inParallel(held, func(f frontend) []diag.Finding {
		from, err := connect(ctx, f.address, leadsToAPI(f.Service))
		if err != nil {
			return nil
		}
		actual, redirected := capture.Redirected(from, f.address)
		if !redirected || actual == netip.AddrPortFrom(f.address.Addr(), x.Config.NFTablesPort()) {
			return nil
		}
		return []diag.Finding{captured(f.Service, "a connection to %s, of service %s, was sent to %s by a NAT rule "+
			"(`nft list ruleset` or `iptables-legacy -t nat -S` shows it)", f.address, f.Name, actual)}
	})...)
}
