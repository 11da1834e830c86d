package importer

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/text"
)

// supervisorPort is where RKE2's nodes join.
var supervisorPort = presetNamed("rke2").SupervisorPort

func presetNamed(name string) config.Preset {
	return config.Presets[slices.IndexFunc(config.Presets, func(p config.Preset) bool { return p.Name == name })]
}

// distributionPatterns match each distribution's paths, and its kinds in Cluster API.
// Annotations would mislead, because RKE2 uses those of k3s.
var distributionPatterns = map[string]func() *regexp.Regexp{
	"kubeadm": text.Pattern(`/etc/kubernetes/|^KubeadmControlPlane`),
	"k3s":     text.Pattern(`/rancher/k3s/|^KThreesControlPlane`),
	"rke2":    text.Pattern(`/rancher/rke2/|^RKE2ControlPlane`),
}

// findDistribution looks at a file's name, or at a value in a manifest.
func (s *setup) findDistribution(at place, text string) {
	// An embedded file is searched value by value, so that its comments do not count.
	if strings.Contains(text, "\n") {
		return
	}
	for name, pattern := range distributionPatterns {
		if pattern().MatchString(text) {
			s.distributions[name] = cmp.Or(s.distributions[name], at)
		}
	}
}

// choosePreset detects the distribution only for kube-vip. The other programs
// may run on hosts that do not have the cluster's certificates.
func (s *setup) choosePreset(given config.Preset) {
	if s.preset = given; given.Name != "" || s.kubeVIP == (place{}) {
		return
	}
	// On k3s and RKE2 too, kube-vip has its kubeconfig under /etc/kubernetes.
	_, kubeadm := s.distributions["kubeadm"]
	delete(s.distributions, "kubeadm")
	if len(s.distributions) == 1 {
		for name, at := range s.distributions {
			s.preset = presetNamed(name)
			s.notes.add(Changed, at, "this looks like %s, so the config has that preset's ports and certificates; if it is not, pass --preset", name)
		}
	} else if !kubeadm || len(s.distributions) > 1 {
		s.notes.add(Warning, s.kubeVIP, "the files do not show the Kubernetes distribution, so the config is for kubeadm; on k3s or RKE2, import again with --preset k3s or --preset rke2")
	}
}

// addPresetServices serves the distribution's ports, where the old VIP passed every port to its holder.
func (s *setup) addPresetServices() {
	if s.preset.CertFile == "" || s.hasListeners && s.kubeVIP == (place{}) {
		return
	}
	add := func(name string, port uint16) {
		if !slices.ContainsFunc(s.services, func(other service) bool { return other.ports().Contains(port) }) {
			s.services = append(s.services, impliedService(name, s.vipSource, port, port))
		}
	}
	if len(s.services) == 0 {
		add(apiServiceName, config.APIServerPort)
	}
	if s.preset.SupervisorPort != 0 {
		add(supervisorServiceName, s.preset.SupervisorPort)
	}
}

const (
	apiServiceName        = "kube-apiserver"
	supervisorServiceName = "supervisor"
)

// impliedService sends a port of the VIP to a port of the nodes.
func impliedService(name string, at place, port, nodePort uint16) service {
	listeners := []listener{{at: at, ports: config.PortRange{First: port, Last: port}}}
	return service{name: name, listeners: listeners, pool: pool{nodePort: nodePort}, implied: true}
}

// usePresetCredentials is for k3s and RKE2, whose apiservers answer no anonymous check.
func (s *setup) usePresetCredentials(c *config.Check) {
	if s.preset.CertFile == "" {
		return
	}
	c.CAFile = cmp.Or(c.CAFile, s.preset.CAFile)
	if c.CertFile == "" {
		c.CertFile, c.KeyFile = s.preset.CertFile, s.preset.KeyFile
	}
}

// checkSupervisorByAPI checks RKE2's join port by the apiserver beside it. A
// server that is still joining already answers on the join port.
func (s *setup) checkSupervisorByAPI(from check, service config.Service) check {
	service.Check = from.Check
	switch {
	case !service.SendsJoinsToNonMembers():
		return from
	case s.preset.SupervisorPort == 0:
		s.notes.add(Warning, from.at, "port %d looks like RKE2's, where a server that is still joining passes this check; "+
			"import again with --preset rke2, or set check.port to %d", supervisorPort, config.APIServerPort)
		return from
	case from.at.line > 0:
		s.notes.add(Changed, from.at, "port %d is now checked on port %d, so that nodes join only through servers whose apiserver is ready", supervisorPort, config.APIServerPort)
	}
	return check{Check: config.Check{Port: config.APIServerPort}}
}
