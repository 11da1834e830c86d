//go:build vm

package vm

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/cpvip/cpvip/internal/status"
)

const (
	vip       = "192.0.2.100"
	runDoctor = "cpvip doctor | tee doctor.log; grep -q 'no problems found' doctor.log"
	// The guests have one processor, and their pods' programs are mounted by patches.
	kubeadmFlags = " --ignore-preflight-errors NumCPU --patches /etc/kubeadm-patches"
)

func TestCluster(t *testing.T) {
	newCluster(t).runStages(t, []stage{
		{"Install", (*cluster).install},
		{"Init", (*cluster).kubeadmInit},
		{"JoinSecondAndWorker", withClient((*cluster).joinSecondAndWorker)},
		{"JoinThird", withClient((*cluster).joinThird)},
		{"DirectForwarding", (*cluster).forwardDirectly},
		{"LoseHolder", withClient((*cluster).loseHolder)},
		{"BootOldHolder", withClient((*cluster).bootOldHolder)},
		{"UpgradeFirst", withClient((*cluster).upgradeFirst)},
		{"UpgradeOthers", withClient((*cluster).upgradeOthers)},
		{"RenewCertificates", withClient((*cluster).renewCertificates)},
		{"ReplaceNode", withClient((*cluster).replaceNode)},
		{"CutPower", withClient((*cluster).cutPower)},
		{"FailBondPort", withClient((*cluster).failBondPort)},
		{"RestartNetworkd", withClient((*cluster).restartNetworkd)},
		{"KubeProxyIPVS", withClient(withKubeProxy("ipvs", "grep -q 0A600001:01BB /proc/net/ip_vs"))},
		{"KubeProxyNftables", withClient(withKubeProxy("nftables", "nft list map ip kube-proxy service-ips | grep -q 10.96.0.1"))},
		{"Firewalld", withClient((*cluster).enableFirewalld)},
		{"UFW", withClient((*cluster).enableUFW)},
	})
}

// install gives cp1 the unit and cp2 the static pod, as docs/install.md says.
func (c *cluster) install(t *testing.T) {
	c.boot(t, time.Now(), c.cp1, c.cp2)
	prepare(t, oldKubernetes, c.cp1, c.cp2)
	config := c.cp1.sh(t, "dpkg -i /payload/cpvip.deb >/dev/null; cpvip init --vip "+vip+" --peers 192.0.2.11,192.0.2.12,192.0.2.13")
	if direct {
		config += directService
	}
	wait := c.cp2.background(t, installStaticPod(config))
	c.cp1.sh(t, installConfig(config)+"systemctl enable --now cpvip; cpvip wait --for vip")
	wait()
}

// prepare installs the kubelet and containerd.
func prepare(t *testing.T, version string, nodes ...*node) {
	onEach(t, nodes, func(n *node) string { return "sh /payload/prepare.sh " + n.address() + " " + version })
}

func installConfig(config string) string {
	return "echo " + shellescape.Quote(config) + " >cpvip.yaml; install -D -m 600 cpvip.yaml /etc/cpvip/cpvip.yaml\n"
}

func installStaticPod(config string) string {
	return "dpkg -i /payload/cpvip.deb\n" + installConfig(config) + `
ctr -n k8s.io images import /payload/cpvip-image.tar
mkdir -p /etc/kubernetes/manifests
cpvip manifest > /etc/kubernetes/cpvip.new && mv /etc/kubernetes/cpvip.new /etc/kubernetes/manifests/cpvip.yaml`
}

// onEach runs a script on several guests at once.
func onEach(t *testing.T, nodes []*node, script func(*node) string) {
	t.Helper()
	var waits []func() string
	for _, n := range nodes {
		waits = append(waits, n.background(t, script(n)))
	}
	for _, wait := range waits {
		wait()
	}
}

// kubeadmInit creates the cluster. Meanwhile the host's second core sets up the other guests.
func (c *cluster) kubeadmInit(t *testing.T) {
	config := c.cp1.sh(t, "cat /etc/cpvip/cpvip.yaml")
	wait := c.cp1.background(t, "kubeadm init --control-plane-endpoint "+vip+":6443 --apiserver-advertise-address "+c.cp1.address()+" --upload-certs"+
		kubeadmFlags+" --skip-phases addon --kubernetes-version "+oldKubernetes+" >/root/kubeadm.log")
	for _, n := range []*node{c.cp3, c.worker} {
		c.boot(t, c.now(t), n)
		prepare(t, oldKubernetes, n)
	}
	c.cp3.sh(t, installStaticPod(config))
	wait()
}

// joinCommands returns what kubeadm init printed for a control-plane node and for a worker.
func (c *cluster) joinCommands(t *testing.T) (controlPlane, worker string) {
	printed := strings.ReplaceAll(c.cp1.sh(t, "cat /root/kubeadm.log"), "\\\n", "")
	commands := regexp.MustCompile(`kubeadm join `+vip+`:6443 .*`).FindAllString(printed, -1)
	if len(commands) != 2 {
		t.Fatalf("want two join commands in:\n%s", printed)
	}
	return commands[0], commands[1]
}

func (c *cluster) joinControlPlane(t *testing.T, n *node) {
	join, _ := c.joinCommands(t)
	n.sh(t, join+" --apiserver-advertise-address "+n.address()+kubeadmFlags+" >/root/kubeadm.log")
	eventually(t, "the holder has a ready backend on "+n.name, func() bool {
		return backendOf(c.cp1.status(), n).State == status.BackendReady
	})
}

func (c *cluster) joinSecondAndWorker(t *testing.T) {
	_, join := c.joinCommands(t)
	wait := c.worker.background(t, join+" >/root/kubeadm.log")
	c.joinControlPlane(t, c.cp2)
	wait()
}

func (c *cluster) joinThird(t *testing.T) {
	c.joinControlPlane(t, c.cp3)
	c.awaitHealthy(t)
	onEach(t, c.controlPlane(), func(*node) string { return runDoctor })
	t.Log("\n" + c.cp2.sh(t, "cpvip status"))
	t.Log("\n" + c.kubectl(t, "get", "nodes,pods", "--all-namespaces", "-o", "wide"))
}

func (c *cluster) controlPlane() []*node {
	return slices.DeleteFunc(c.running(), func(n *node) bool { return n == c.worker })
}

// awaitHealthy waits until cpvip is healthy, and each running guest is a Ready node at its own address.
func (c *cluster) awaitHealthy(t *testing.T) {
	t.Helper()
	eventually(t, "every backend is ready", func() bool {
		s := c.controlPlane()[0].status()
		return !slices.ContainsFunc(c.controlPlane(), func(n *node) bool { return backendOf(s, n).State != status.BackendReady })
	})
	onEach(t, c.controlPlane(), func(*node) string { return "cpvip wait --for healthy --timeout 2m" })
	var want []string
	for _, n := range c.running() {
		want = append(want, n.name+" "+n.address()+" True")
	}
	eventually(t, "every node is Ready", func() bool {
		nodes, _ := c.tryKubectl("get", "nodes", "-o", `jsonpath={range .items[*]}{.metadata.name} `+
			`{.status.addresses[?(@.type=="InternalIP")].address} {`+readyCondition+`.status}{"\n"}{end}`)
		return nodes == strings.Join(want, "\n")
	})
	if holder := c.holder(t); direct {
		c.awaitDirect(t, holder)
	}
}

// holder asks the kernels, not cpvip, which one guest has the VIP.
func (c *cluster) holder(t *testing.T) *node {
	t.Helper()
	holders := slices.DeleteFunc(c.controlPlane(), func(n *node) bool { return n.sh(t, "ip address show to "+vip) == "" })
	if len(holders) != 1 {
		t.Fatalf("%d guests have the VIP", len(holders))
	}
	return holders[0]
}

// standby returns the first running control-plane guest that does not have the VIP.
func (c *cluster) standby(t *testing.T) *node {
	t.Helper()
	holder := c.holder(t)
	return slices.DeleteFunc(c.controlPlane(), func(n *node) bool { return n == holder })[0]
}

// backendOf is a node's apiserver, or empty if the status does not list it.
func backendOf(s status.Status, n *node) status.Backend {
	for _, service := range s.Services {
		for _, backend := range service.Backends {
			if backend.Address == n.address()+":6443" {
				return backend
			}
		}
	}
	return status.Backend{}
}
