package config

import (
	_ "embed"
	"net/netip"
	"slices"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v3"
)

// Preset holds the settings for one Kubernetes distribution.
type Preset struct {
	Name   string
	CAFile string
	// CertFile and KeyFile are for a distribution that refuses anonymous health checks.
	CertFile, KeyFile string
	// SupervisorPort, unless zero, is a second port through which nodes join.
	SupervisorPort uint16
}

const rke2SupervisorPort = 9345

// Presets lists the distributions that Starter knows. The first is the default.
var Presets = []Preset{
	{Name: "kubeadm", CAFile: KubeadmCA},
	rancherPreset("k3s", 0),
	rancherPreset("rke2", rke2SupervisorPort),
}

// rancherPreset uses kube-proxy's client certificate. Every node has it, even with
// kube-proxy disabled, and no other such certificate has fewer rights.
func rancherPreset(name string, supervisorPort uint16) Preset {
	data := "/var/lib/rancher/" + name
	return Preset{
		Name:           name,
		CAFile:         data + "/server/tls/server-ca.crt",
		CertFile:       data + "/agent/client-kube-proxy.crt",
		KeyFile:        data + "/agent/client-kube-proxy.key",
		SupervisorPort: supervisorPort,
	}
}

// SendsJoinsToNonMembers reports whether s balances RKE2's supervisor port with a
// health check that also passes on a server that is still joining. Such a server
// can be sent to itself, and then fails to join.
func (s Service) SendsJoinsToNonMembers() bool {
	toSupervisors := len(s.Backends) == 0 && s.BackendPort == rke2SupervisorPort ||
		slices.ContainsFunc(s.Backends, func(b Backend) bool { return b.Port == rke2SupervisorPort })
	// RKE2's own readiness route also passes only on a member, but needs a node's credentials.
	checksMembership := s.Check.Type != CheckNone && s.Check.ReachesAPIServers(s) || s.Check.Path == "/v1-rke2/readyz"
	return toSupervisors && !checksMembership
}

// Starter holds the values for the config that `cpvip init` prints.
type Starter struct {
	VIPs   []netip.Prefix
	Peers  []string
	Port   uint16
	Preset Preset
	// SecretFile, if set, is named in place of a new secret.
	SecretFile string
	// Follow makes it a worker's config, with no VIP and no secret.
	Follow []string
}

var (
	//go:embed starter.yaml.tmpl
	starterTemplate string
	//go:embed worker.yaml.tmpl
	workerTemplate string
)

// Write returns a commented config. The caller checks it with Parse.
func (s Starter) Write() (string, error) {
	source := starterTemplate
	if len(s.Follow) > 0 {
		source = workerTemplate
	}
	layout, err := template.New("").Funcs(template.FuncMap{
		"yaml":     inlineYAML,
		"vips":     s.vips,
		"secret":   func() string { return string(NewSecret()) },
		"endpoint": func() netip.AddrPort { return netip.AddrPortFrom(s.VIPs[0].Addr(), s.Port) },
	}).Parse(source)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = layout.Execute(&text, s)
	return text.String(), err
}

// vips returns the VIPs as the file has them, each with its prefix length if it has one.
func (s Starter) vips() []string {
	written := make([]string, len(s.VIPs))
	for i, vip := range s.VIPs {
		written[i] = vip.String()
		if vip.IsSingleIP() {
			written[i] = vip.Addr().String()
		}
	}
	return written
}

// inlineYAML writes a value, or a list in brackets, on one line.
func inlineYAML(value any) (string, error) {
	var node yaml.Node
	if err := node.Encode(value); err != nil {
		return "", err
	}
	node.Style |= yaml.FlowStyle
	text, err := yaml.Marshal(&node)
	return strings.TrimSpace(string(text)), err
}
