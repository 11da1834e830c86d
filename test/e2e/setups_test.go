package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func docsFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(rig.Checkout(t), "docs", path))
	lab.Check(t, err)
	return string(text)
}

func TestSetupsPageShowsTheExampleFiles(t *testing.T) {
	t.Parallel()
	page := docsFile(t, "setups.md")
	files, _ := filepath.Glob(filepath.Join(rig.Checkout(t), "docs", "examples", "*.yaml"))
	for _, file := range files {
		path := "examples/" + filepath.Base(file)
		if !strings.Contains(page, "("+path+"):\n\n```yaml\n"+docsFile(t, path)+"```\n") {
			t.Errorf("docs/setups.md does not show %s as it is", path)
		}
	}
	if blocks := strings.Count(page, "```yaml"); blocks != len(files) || blocks == 0 {
		t.Errorf("docs/setups.md has %d YAML blocks for %d files", blocks, len(files))
	}
}

// exampleCluster gives each node an example file, as it is, and its secret.
func exampleCluster(t *testing.T, name string, options rig.Options) *rig.Cluster {
	t.Parallel()
	options.Config = docsFile(t, "examples/"+name)
	c := rig.New(t, options)
	for _, node := range c.Nodes {
		node.WriteFile("/etc/cpvip/secret", rig.Secret+"\n")
	}
	return c
}

func awaitHealthyAndQuiet(node *rig.Node) {
	node.AwaitStatus("all is healthy, with no warning", func(s status.Status) bool { return len(s.Faults())+len(s.Warnings) == 0 })
}

// serveText answers plain HTTP until the test ends.
func serveText(t *testing.T, listener net.Listener, text func(*http.Request) string) {
	server := &http.Server{
		ReadHeaderTimeout: lab.Patience,
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, text(r)) }),
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
}

// servePorts has a host answer "name:port" on each port.
func servePorts(t *testing.T, host *lab.Host, ports ...int) {
	for _, port := range ports {
		serveText(t, host.Listen("tcp", fmt.Sprintf(":%d", port)), func(*http.Request) string { return fmt.Sprintf("%s:%d", host.Name, port) })
	}
}

func getText(t *testing.T, from *lab.Host, address string) string {
	t.Helper()
	return getURL(t, from, nil, "http://"+address)
}

// getAs asks address as a client does that knows it by name.
func getAs(t *testing.T, c *rig.Cluster, from *lab.Host, name, address string) string {
	t.Helper()
	config := c.CA.TLSConfig()
	config.ServerName = name
	return getURL(t, from, config, "https://"+address)
}

func getURL(t *testing.T, from *lab.Host, config *tls.Config, url string) string {
	t.Helper()
	client := from.HTTPClient(config)
	client.Timeout = lab.Patience
	response, err := client.Get(url)
	lab.Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	lab.Check(t, err)
	return string(body)
}

// awaitAnswers waits until ask has given each of the wanted answers, and fails on any other.
func awaitAnswers(t *testing.T, ask func() string, wanted ...string) {
	t.Helper()
	missing := slices.Clone(wanted)
	lab.Eventually(t, fmt.Sprint("all of ", wanted, " answer"), func() bool {
		got := ask()
		if !slices.Contains(wanted, got) {
			t.Fatalf("%s answered, want one of %v", got, wanted)
		}
		missing = slices.DeleteFunc(missing, func(name string) bool { return name == got })
		return len(missing) == 0
	})
}

func TestSetupKubeadm(t *testing.T) {
	c := exampleCluster(t, "kubeadm.yaml", rig.Options{NoAPIServers: true, NoCAFile: true})
	// kubeadm init on the first node, then kubeadm join on each of the others.
	for i, node := range c.Nodes {
		node.Start()
		node.MustCLI("wait", "--for", "vip")
		if i > 0 {
			c.Spread(node.Host, c.Endpoint(), 1)
		}
		node.InstallCA()
		node.API.Start()
		awaitReach(t, c, node.Host, c.Endpoint(), namesOfNodes(c.Nodes[:i+1]...)...)
	}
	c.Nodes[2].MustCLI("wait", "--for", "healthy")
	awaitHealthyAndQuiet(c.Nodes[2])
	c.AwaitHolder().PowerOff()
	c.AwaitServing()
}

func TestSetupTwoNodesWithANameAndNodePorts(t *testing.T) {
	c := exampleCluster(t, "two-nodes.yaml", rig.Options{Nodes: 2})
	for _, node := range c.Nodes {
		node.API.Reissue(c.CA, 0, "api.example.com")
		node.WriteFile("/etc/hosts", "192.0.2.100 api.example.com\n")
		servePorts(t, node.Host, 30000, 32123, 35000, 35001)
	}
	c.Start()
	holder := c.AwaitHolder()
	awaitHealthyAndQuiet(holder)
	api := func() string { return getAs(t, c, c.Client, "api.example.com", "192.0.2.100:443") }
	awaitAnswers(t, api, "cp1", "cp2")
	for _, port := range []string{":30000", ":32123", ":35000"} {
		awaitAnswers(t, func() string { return getText(t, c.Client, "192.0.2.100"+port) }, "cp1"+port, "cp2"+port)
	}
	for range 4 {
		if got := getText(t, c.Client, "192.0.2.100:35001"); got != holder.Name+":35001" {
			t.Errorf("a port past the range was balanced, to %s", got)
		}
	}

	holder.PowerOff()
	survivor := c.AwaitHolder(holder)
	awaitAnswers(t, api, survivor.Name)
	awaitAnswers(t, func() string { return getText(t, c.Client, "192.0.2.100:32123") }, survivor.Name+":32123")
}

func TestSetupUnprivilegedContainer(t *testing.T) {
	c := exampleCluster(t, "container.yaml", rig.Options{Nodes: 2, NoCAFile: true})
	for _, node := range c.Nodes {
		node.API.Reissue(c.CA, 0, "api.example.com")
		servePorts(t, node.Host, 30000, 35000)
	}
	box := c.AddNode("container", 60)
	box.Sysctl("net/ipv4/ip_unprivileged_port_start", "0")
	box.Sysctl("net/ipv4/ip_local_reserved_ports", "30000-35000")
	box.WriteFile("/etc/hosts", "192.0.2.11 cp1.example.com\n192.0.2.12 cp2.example.com\n")
	box.WriteFile("/etc/cpvip/ca.crt", c.CA.PEM)
	box.Listen("tcp", ":31000")
	box.Start(lab.Unprivileged())

	lab.RequirePhrases(t, box.AwaitWarning("port-in-use"), "31000")
	box.MustCLI("wait", "--for", "healthy")
	awaitAnswers(t, func() string { return getAs(t, c, c.Client, "api.example.com", "192.0.2.60:443") }, "cp1", "cp2")
	for _, port := range []string{":30000", ":35000"} {
		awaitAnswers(t, func() string { return getText(t, c.Client, "192.0.2.60"+port) }, "cp1"+port, "cp2"+port)
	}
	lab.Eventually(t, "the container's own address serves metrics", func() bool {
		return c.Nodes[0].CLI("status", "--server", "http://192.0.2.60:7641").Code == 0
	})
}

func TestSetupOpenShift3(t *testing.T) {
	c := exampleCluster(t, "openshift3.yaml", rig.Options{NoAPIServers: true, NoCAFile: true})
	for _, node := range c.Nodes {
		node.WriteFile("/etc/origin/master/ca.crt", c.CA.PEM)
		node.StartAPIServer(lab.APIServerOptions{CA: c.CA, Port: 8443, Names: []string{rig.VIP.String()}})
	}
	users := []*lab.Host{c.Client}
	for i := range 7 {
		users = append(users, c.LAN.Host(fmt.Sprint("user", i), fmt.Sprint("192.0.2.", 51+i)))
	}
	c.Start()
	masters := func() (chosen []string) {
		t.Helper()
		awaitHealthyAndQuiet(c.AwaitHolder())
		for _, user := range users {
			got := c.Spread(user, "192.0.2.100:8443", 4)
			if len(got) != 1 {
				t.Errorf("the login of %s was spread: %v", user, got)
			}
			chosen = slices.AppendSeq(chosen, maps.Keys(got))
		}
		return chosen
	}

	before, holder := masters(), c.AwaitHolder()
	if len(slices.Compact(slices.Clone(before))) == 1 {
		t.Errorf("every user is on %s", before[0])
	}
	holder.MustCLI("handover")
	c.AwaitHolder(holder)
	if after := masters(); !slices.Equal(before, after) {
		t.Errorf("the move of the VIP took users from %v to %v", before, after)
	}
}

func TestSetupWorkerWithNoVIPAndNoPrivileges(t *testing.T) {
	c := exampleCluster(t, "worker.yaml", rig.Options{})
	for _, node := range c.Nodes {
		node.WriteConfig(noPeers)
	}
	c.Start()
	worker := c.AddNode("worker", 21)
	worker.API.Kill()
	state := lab.TempDir(t)
	lab.Check(t, os.Chmod(state, 0o777))
	worker.Start(lab.Unprivileged(), lab.Env("CPVIP_STATE_DIR="+state))
	awaitHealthyAndQuiet(worker)
	if s := worker.Status(); s.Role != status.RoleNone {
		t.Errorf("the role is %s", s.Role)
	}
	kubelet := func() string { return getAs(t, c, worker.Host, "kubernetes", "127.0.0.1:6443") }
	awaitAnswers(t, kubelet, "cp1", "cp2", "cp3")
	if conn, err := c.Client.Dial("tcp", "192.0.2.21:6443"); err == nil {
		_ = conn.Close()
		t.Error("the worker balances for other hosts")
	}

	c.Nodes[0].PowerOff()
	c.Nodes[1].API.Kill()
	for range 6 {
		awaitAnswers(t, kubelet, "cp3")
	}
	worker.Stop()
}
