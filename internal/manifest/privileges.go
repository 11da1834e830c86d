package manifest

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/cpvip/cpvip/internal/config"
)

const firstUnprivilegedPort = 1024

// controlPlanePorts are bound by other programs on the host network.
var controlPlanePorts = map[uint16]string{
	2379: "etcd", 2380: "etcd", 2381: "etcd", 6443: "kube-apiserver",
	10248: "the kubelet", 10249: "kube-proxy", 10250: "the kubelet", 10256: "kube-proxy",
	10257: "kube-controller-manager", 10259: "kube-scheduler",
}

// securityContextFor gives the container only the privileges that the config needs.
func securityContextFor(cfg *config.Config) securityContext {
	var needed []string
	if len(cfg.VIPs) > 0 {
		needed = append(needed, "NET_ADMIN", "NET_RAW")
	}
	seccomp := "RuntimeDefault"
	if cfg.MaySteerBy(config.SteeringBPF) || cfg.Forwards(config.ForwardDirect) {
		needed = append(needed, "BPF")
		// Some runtimes' profiles allow bpf only with SYS_ADMIN, which grants far more.
		seccomp = "Unconfined"
	}
	// Before Linux 5.11 BPF counts as locked memory, whose limit a pod cannot set. Direct forwarding needs a newer kernel anyway.
	if cfg.MaySteerBy(config.SteeringBPF) {
		needed = append(needed, "SYS_RESOURCE")
	}
	if bindsLowPort(cfg) {
		needed = append(needed, "NET_BIND_SERVICE")
	}
	return securityContext{
		ReadOnlyRootFilesystem: true,
		Capabilities:           capabilities{Drop: []string{"ALL"}, Add: needed},
		SeccompProfile:         profile{Type: seccomp},
		// SELinux denies the default container type access to the host's files and network.
		SELinuxOptions: profile{Type: "spc_t"},
	}
}

func bindsLowPort(cfg *config.Config) bool {
	for _, own := range ownPorts(cfg) {
		if own.port < firstUnprivilegedPort {
			return true
		}
	}
	return slices.ContainsFunc(cfg.Services, func(s config.Service) bool {
		isBound := func(address netip.Addr) bool { return cfg.Binds(s, address) }
		return s.Port.First < firstUnprivilegedPort && (len(s.Addresses) == 0 || slices.ContainsFunc(s.Addresses, isBound))
	})
}

// ownPort is a port that the daemon binds for itself, with the config key that sets it.
type ownPort struct {
	port uint16
	key  string
}

func ownPorts(cfg *config.Config) []ownPort {
	var ports []ownPort
	if len(cfg.VIPs) > 0 {
		ports = append(ports, ownPort{cfg.GossipPort, "gossipPort"})
	}
	if cfg.MaySteerBy(config.SteeringNFTables) {
		ports = append(ports, ownPort{cfg.NFTablesPort(), "gossipPort (plus two, for nftables steering)"})
	}
	if cfg.HTTP.NodePort != 0 {
		ports = append(ports, ownPort{cfg.HTTP.NodePort, "http.listen"})
	}
	for _, address := range cfg.HTTP.Listen {
		ports = append(ports, ownPort{address.Port(), "http.listen"})
	}
	return ports
}

func checkPorts(cfg *config.Config) error {
	for _, own := range ownPorts(cfg) {
		if owner, taken := controlPlanePorts[own.port]; taken {
			return fmt.Errorf("%s: %s is port %d, which %s needs on the host network: choose another port",
				cfg.Path, own.key, own.port, owner)
		}
	}
	return nil
}
