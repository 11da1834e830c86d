// Package kube puts cpvip in front of real kube-apiservers in the lab. It is a
// module of its own, so that cpvip does not depend on client-go.
package kube

import (
	"fmt"
	"os"
	"strings"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

const (
	kubernetesAdvice = "micromamba create -p DIR -c conda-forge kubernetes-server kubernetes-client, and add DIR/bin to PATH"
	etcdAdvice       = "apt-get install etcd-server"

	// etcd has a host of its own, so that a node's death tests the endpoint alone.
	etcdAddress = "192.0.2.20"
	etcdURL     = "http://" + etcdAddress + ":2379"

	// PKI is where kubeadm keeps each node's certificates.
	PKI = "/etc/kubernetes/pki/"
)

// Options describe a control plane.
type Options struct {
	// Flags are added to each apiserver's.
	Flags []string
	// Names are added to each apiserver's certificate, which has cpvip's VIP anyway.
	Names []string
	// Config is added to cpvip's.
	Config string
	// Files are written on each node, by their paths.
	Files map[string]string
}

// ControlPlane is three nodes, each with cpvip and a kube-apiserver, and an etcd.
type ControlPlane struct {
	*rig.Cluster
	// APIServers holds each node's latest kube-apiserver.
	APIServers map[*rig.Node]*lab.Process

	t          lab.TB
	options    Options
	kubeconfig string
	version    string
}

// Start brings up a control plane in the order that a real one starts in: cpvip
// first, before there is a CA or an apiserver.
func Start(t lab.TB, options Options) *ControlPlane {
	t.Helper()
	p := &ControlPlane{
		Cluster:    rig.New(t, rig.Options{NoAPIServers: true, NoCAFile: true, Extra: options.Config}),
		APIServers: map[*rig.Node]*lab.Process{},
		t:          t, options: options,
	}
	p.LAN.Host("etcd", etcdAddress).Start([]string{
		lab.Program(t, "etcd", etcdAdvice), "--data-dir", "/var/lib/etcd-of-the-lab",
		"--listen-client-urls", etcdURL, "--advertise-client-urls", etcdURL,
	})
	p.Start()
	p.makeCertificates()
	for _, node := range p.Nodes {
		for path, content := range options.Files {
			node.WriteFile(path, content)
		}
		p.LaunchAPIServer(node)
	}
	for _, node := range p.Nodes {
		p.AwaitAPIServer(node)
	}
	return p
}

// makeCertificates does what "kubeadm init" and "kubeadm join" would.
func (p *ControlPlane) makeCertificates() {
	p.t.Helper()
	first := p.Nodes[0]
	p.version = strings.TrimSpace(p.mustKubeadm(first, "version", "-o", "short"))
	phase := func(node *rig.Node, args ...string) {
		p.mustKubeadm(node, append(append([]string{"init", "phase"}, args...),
			"--kubernetes-version", p.version, "--control-plane-endpoint", p.Endpoint(),
			"--apiserver-advertise-address", node.IP.String())...)
	}
	certs := []string{"certs", "all", "--apiserver-cert-extra-sans", strings.Join(p.options.Names, ",")}
	phase(first, certs...)
	for _, node := range p.Others(first) {
		for _, name := range []string{"ca.crt", "ca.key", "sa.key", "sa.pub"} {
			content, err := os.ReadFile(first.Path(PKI + name))
			if err != nil {
				p.t.Fatalf("kube: %v", err)
			}
			node.WriteFile(PKI+name, string(content))
		}
		phase(node, certs...)
	}
	phase(first, "kubeconfig", "super-admin")
	p.kubeconfig = first.Path("/etc/kubernetes/super-admin.conf")
}

// LaunchAPIServer starts a node's kube-apiserver, without waiting for it.
func (p *ControlPlane) LaunchAPIServer(node *rig.Node) {
	p.t.Helper()
	p.APIServers[node] = node.Host.Start(append([]string{
		lab.Program(p.t, "kube-apiserver", kubernetesAdvice),
		"--advertise-address=" + node.IP.String(),
		"--etcd-servers=" + etcdURL,
		"--authorization-mode=Node,RBAC",
		"--client-ca-file=" + PKI + "ca.crt",
		"--tls-cert-file=" + PKI + "apiserver.crt",
		"--tls-private-key-file=" + PKI + "apiserver.key",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + PKI + "sa.pub",
		"--service-account-signing-key-file=" + PKI + "sa.key",
		"--service-cluster-ip-range=203.0.113.0/24",
	}, p.options.Flags...))
}

// AwaitAPIServer waits until a node's apiserver is ready, and cpvip sends it clients.
func (p *ControlPlane) AwaitAPIServer(node *rig.Node) {
	p.t.Helper()
	// Three that start together take long on a small, busy machine.
	lab.Within(p.t, 4*lab.Patience, fmt.Sprintf("the apiserver of %s is ready", node), p.NewClient(node.APIAddress()).Ready)
	p.AwaitHolder().AwaitStatus(fmt.Sprintf("the apiserver of %s serves", node), func(s status.Status) bool {
		return rig.Backend(s, node.APIAddress()).State.Serving()
	})
}

// Kubeadm runs kubeadm on a node. With an empty PATH it finds no kubelet,
// systemctl or modprobe, which would act on the real machine.
func (p *ControlPlane) Kubeadm(node *rig.Node, args ...string) lab.Result {
	p.t.Helper()
	return node.Run(append([]string{lab.Program(p.t, "kubeadm", kubernetesAdvice)}, args...), lab.Env("PATH="))
}

func (p *ControlPlane) mustKubeadm(node *rig.Node, args ...string) string {
	p.t.Helper()
	result := p.Kubeadm(node, args...)
	if result.Code != 0 {
		p.t.Fatalf("kubeadm %s: %s", strings.Join(args, " "), result.Stderr)
	}
	return result.Stdout
}

// Kubectl runs kubectl on a host, with the file that kubeadm wrote: through the
// VIP, and with full certificate checks.
func (p *ControlPlane) Kubectl(host *lab.Host, args ...string) lab.Result {
	p.t.Helper()
	command := []string{lab.Program(p.t, "kubectl", kubernetesAdvice), "--kubeconfig", p.kubeconfig}
	return host.Run(append(command, args...), lab.Env("HOME=/run", "HTTPS_PROXY=", "https_proxy="))
}
