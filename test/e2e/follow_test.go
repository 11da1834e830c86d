package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

const localAPI = "127.0.0.1:6443"

// startWorker runs an unprivileged follower with the config that init prints. It is not one of c.Nodes.
func startWorker(t *testing.T, c *rig.Cluster, follow string) *rig.Node {
	worker := c.AddNode("worker", 31)
	c.Nodes = c.Others(worker)
	worker.API.Kill()
	worker.WriteConfig(worker.MustCLI("init", "--preset", "worker", "--follow", follow))
	for _, dir := range []string{"/run/cpvip", "/var/lib/cpvip"} {
		lab.Check(t, os.MkdirAll(worker.Path(dir), 0o755))
	}
	worker.Start(lab.Only())
	return worker
}

func awaitBackends(worker *rig.Node, nodes ...*rig.Node) {
	worker.AwaitStatus(fmt.Sprint("its backends are ", nodes), func(s status.Status) bool {
		return len(s.Services[0].Backends) == len(nodes) &&
			!slices.ContainsFunc(nodes, func(n *rig.Node) bool { return rig.Backend(s, n.APIAddress()).State != status.BackendReady })
	})
}

// askWorker returns the node that answers, over the worker's own port.
func askWorker(c *rig.Cluster, worker *rig.Node) (string, error) {
	trust := c.CA.TLSConfig()
	trust.ServerName = "kubernetes"
	response, err := worker.HTTPClient(trust).Get("https://" + localAPI)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	name, err := io.ReadAll(response.Body)
	return string(name), err
}

func TestAWorkerFollowsAControlPlaneThatIsReplaced(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Config: noPeers})
	old := slices.Clone(c.Nodes)
	worker := startWorker(t, c, old[0].IP.String())
	awaitBackends(worker, old...)
	worker.AwaitHealth(status.Healthy)

	old[0].MustCLI("drain", old[1].Name, "--timeout", "0")
	worker.AwaitBackend(old[1].APIAddress(), status.BackendDrained)
	for range 10 {
		if name, err := askWorker(c, worker); err != nil || name == old[1].Name {
			t.Fatalf("during a drain: %q, %v", name, err)
		}
	}
	worker.RequireRefusal(1, "run `cpvip undrain` there", "undrain", old[1].IP.String())
	old[0].MustCLI("undrain", old[1].Name)

	for i, node := range old {
		fresh := c.AddNode(fmt.Sprint("new", i+1), 21+i)
		fresh.Start()
		worker.AwaitBackend(fresh.APIAddress(), status.BackendReady)
		node.PowerOff()
	}
	current := c.Nodes[3:]
	awaitBackends(worker, current...)
	config, err := os.ReadFile(worker.ConfigFile)
	lab.Check(t, err)
	worker.WriteConfig(strings.Replace(string(config), "kube-apiserver", "renamed", 1))
	worker.MustCLI("reload")
	awaitBackends(worker, current...)
	worker.MustCLI("restart")
	awaitBackends(worker, current...)
	if result := worker.CLI("doctor"); strings.Contains(result.Stdout, "follow-failed") {
		t.Errorf("doctor asks only the nodes that are gone:\n%s", result.Stdout)
	}

	t.Log("after a reboot, with no cpvip to ask")
	worker.Stop()
	for _, node := range current {
		node.Kill()
	}
	worker.Start(lab.Only())
	awaitBackends(worker, current...)
	lab.RequirePhrases(t, worker.AwaitWarning("follow-failed"), "keeps its last good list")
	worker.AwaitHealth(status.Degraded)
	if name, err := askWorker(c, worker); err != nil || !strings.HasPrefix(name, "new") {
		t.Errorf("got %q, %v", name, err)
	}
}

func TestAFollowedBackendGetsNoClientUntilItIsVerified(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 2})
	genuine, stranger := c.Nodes[0], c.Nodes[1]
	stranger.API.Kill()
	accepted := stranger.StartAPIServer(lab.APIServerOptions{CA: lab.NewCA(t)})
	listings := make(chan string, 1)
	listings <- genuine.IP.String()
	go func() {
		host := ""
		_ = http.Serve(genuine.Listen("tcp", ":7641"), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			select {
			case host = <-listings:
			default:
			}
			fmt.Fprintf(w, `{"services":[{"name":"kube-apiserver","backends":[{"host":%q,"port":6443,"weight":1}]}]}`, host)
		}))
	}()
	worker := startWorker(t, c, genuine.IP.String())
	worker.AwaitHealth(status.Healthy)

	listings <- stranger.IP.String()
	lab.RequirePhrases(t, worker.AwaitBackend(stranger.APIAddress(), status.BackendUnready).Address, stranger.IP.String())
	worker.AwaitWarning("certificate-untrusted")
	if name, err := askWorker(c, worker); err != nil || name != genuine.Name {
		t.Errorf("the last good backend was dropped: %q, %v", name, err)
	}

	t.Log("not even when nothing else is left")
	genuine.API.Kill()
	worker.AwaitBackend(genuine.APIAddress(), status.BackendDown)
	if _, err := askWorker(c, worker); err == nil || strings.Contains(err.Error(), "certificate") {
		t.Errorf("the client got %v", err)
	}
	if total := rig.Backend(worker.Status(), stranger.APIAddress()).ConnectionsTotal; total > 0 || accepted.Requests() > 0 {
		t.Errorf("the stranger got %d clients", total)
	}
}

func TestAWorkerCanJoinBeforeItHasTheCA(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 2, NoCAFile: true})
	worker := startWorker(t, c, c.Nodes[0].IP.String())
	awaitBackends(worker, c.Nodes...)
	if _, err := askWorker(c, worker); err != nil {
		t.Error(err)
	}

	t.Log("a damaged CA file is no excuse")
	worker.WriteFile("/etc/kubernetes/pki/ca.crt", "damaged")
	lab.RequirePhrases(t, worker.AwaitBackend(c.Nodes[1].APIAddress(), status.BackendUnready).Reason, "has not been verified")
}
