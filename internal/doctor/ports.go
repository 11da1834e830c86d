package doctor

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
)

// Programs are matched by prefix, because Linux keeps only 15 bytes of a name.
var (
	proxies    = []string{"haproxy", "nginx", "envoy", "traefik", "caddy", "socat", "kube-vip"}
	apiservers = []string{"kube-apiserver", "k3s", "rke2", "kubelite", "hyperkube", "openshift"}
)

func isOneOf(process program, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(process.Name, name) })
}

// ownPort is a port that the daemon binds for itself.
type ownPort struct {
	protocol string
	address  netip.AddrPort
	// use says what the port is for, and key which setting moves it.
	use, key string
}

func (x *exam) checkPorts(context.Context) []diag.Finding {
	all, err := x.listeners()
	if err != nil {
		return unchecked("the ports in use", err)
	}
	others := slices.DeleteFunc(slices.Clone(all), x.belongsToDaemon)
	var findings []diag.Finding
	for _, port := range x.ownPorts() {
		for _, l := range others {
			if l.Protocol == port.protocol && l.Address.Port() == port.address.Port() && l.Overlaps(port.address.Addr()) {
				findings = append(findings, portInUse(l, port.use).WithFix("%s, or change %s on every node.", stop(l.Owner), port.key))
			}
		}
	}
	for _, s := range x.services() {
		for _, l := range others {
			if l.Protocol == "TCP" && s.Port.Contains(l.Address.Port()) {
				findings = append(findings, x.servicePortFindings(s, l)...)
			}
		}
	}
	return findings
}

// belongsToDaemon assumes that a socket whose owner is not visible belongs to a running daemon.
func (x *exam) belongsToDaemon(l listener) bool {
	d := x.daemon()
	if d.pid != 0 {
		return l.Owner.PID == d.pid || l.Owner.PID == 0
	}
	return d.running() && (l.Owner.PID == 0 || l.Owner.Name == "cpvip")
}

func (x *exam) ownPorts() []ownPort {
	var ports []ownPort
	http := slices.Clone(x.Config.HTTP.Listen)
	if network, _ := x.network(); x.hasVIP() && len(network.Places) > 0 {
		node := network.Places[0].Address
		gossip := netip.AddrPortFrom(node, x.Config.GossipPort)
		ports = append(ports, ownPort{"TCP", gossip, "gossip", "gossipPort"}, ownPort{"UDP", gossip, "gossip", "gossipPort"})
		http = append(http, netip.AddrPortFrom(node, x.Config.HTTP.NodePort))
	}
	for _, address := range http {
		ports = append(ports, ownPort{"TCP", address, "HTTP", "http.listen"})
	}
	if method, _ := x.steering(); method == config.SteeringNFTables {
		for _, vip := range x.Config.VIPs {
			ports = append(ports, ownPort{"TCP", netip.AddrPortFrom(vip, x.Config.NFTablesPort()), "nftables steering", "gossipPort"})
		}
	}
	return ports
}

// servicePortFindings says what is wrong, if anything, with a listener on one of a service's ports.
func (x *exam) servicePortFindings(s service, l listener) []diag.Finding {
	shared := slices.DeleteFunc(listenAddresses(s.Service), func(addr netip.Addr) bool { return !l.Overlaps(addr) })
	use := "service " + s.Name
	switch {
	case len(shared) == 0, s.Forwarding == config.ForwardLocal:
		return nil
	case x.bindsAny(s.Service, shared):
		finding := portInUse(l, use).WithFix("%s, or give the service another port or address.", stop(l.Owner))
		if s.Port.IsRange() {
			finding = finding.WithSeverity(diag.Warning) // The rest of the range works.
		}
		return []diag.Finding{finding}
	case s.Port.IsRange() || isOneOf(l.Owner, apiservers):
		return nil // Steering lets the backends of a range, and the apiserver, keep their ports.
	}

	// From here on the port is steered, so cpvip can share it with the node's own backend.
	i := slices.IndexFunc(s.backends, func(b backend) bool { return x.isLocal(b.address.Addr()) && b.address.Port() == l.Address.Port() })
	isBackend, onAPIPort := i >= 0, l.Address.Port() == config.APIServerPort
	isNotAPIServer := isBackend && s.backends[i].certificate == nil && !s.backends[i].report.State.Serving()
	switch {
	case onAPIPort && (isOneOf(l.Owner, proxies) || isNotAPIServer):
		finding := portInUse(l, "the apiserver").WithFix("%s. cpvip serves the VIP on that port without binding it.", stop(l.Owner))
		finding.Why = "The apiserver cannot start beside it, and kubeadm stops with 'Port 6443 is in use'."
		return []diag.Finding{finding}
	case !onAPIPort && !isBackend:
		return []diag.Finding{diag.PortShadowed.New("%s listens on %s, a port of %s, and is not one of its backends", l.Owner, l.Address, use).
			WithFix("%s, or bind it to the node's own address.", stop(l.Owner))}
	}
	return nil
}

func portInUse(l listener, use string) diag.Finding {
	return diag.PortInUse.New("%s listens on %s %s, which is needed for %s", l.Owner, l.Protocol, l.Address, use)
}

func stop(process program) string {
	switch {
	case process.PID == 0:
		return "Stop that program"
	case process.Name == "cpvip":
		return "If that is this config's daemon, pass its --socket to doctor. Otherwise stop it"
	}
	return fmt.Sprintf("Stop %s (`systemctl status %d` shows its unit)", process.Name, process.PID)
}
