package e2e

import (
	"syscall"
	"testing"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func TestReloadLosesNoConnectionAndMovesNothing(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{})
	c.ForbidMoves()
	holder := c.AwaitHolder()
	watches := watchOnEach(t, c)
	probe := c.ProbeRequests(requestPace)

	next := c.Config + `failoverTime: 800ms
services:
  - {name: kube-apiserver, port: 6443, backends: [192.0.2.11, 192.0.2.12], balance: roundrobin, check: {interval: 500ms}}
  - {name: second, port: 443, backends: ["192.0.2.13:6443"]}
`
	holder.WriteConfig(next)
	lab.RequirePhrases(t, holder.MustCLI("reload"), "failoverTime", "balance", "second")
	awaitReach(t, c, c.Client, c.Endpoint(), "cp1", "cp2")
	awaitReach(t, c, c.Client, "192.0.2.100:443", "cp3")

	for _, node := range c.Others(holder) {
		lab.RequirePhrases(t, node.AwaitWarning("config-differs"), holder.Name)
		node.WriteConfig(next)
		node.Daemon.Signal(syscall.SIGHUP)
	}
	for _, node := range c.Nodes {
		node.AwaitStatus("the files agree", func(s status.Status) bool { return len(s.Services) == 2 && len(s.Warnings) == 0 })
	}

	holder.WriteConfig(c.Config)
	holder.MustCLI("reload")
	if conn, err := c.Client.Dial("tcp", "192.0.2.100:443"); err == nil {
		_ = conn.Close()
		t.Error("the port of a removed service still accepts")
	}
	requireDelivery(t, watches, c.Nodes...)
	requireNoFailedRequest(t, probe)
}

func TestBadFileIsRefusedWhole(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	node := startLoneBalancer(c)
	node.Listen("tcp", "192.0.2.11:8443")
	watches, hash := watchOnEach(t, c), node.Status().Config.Hash

	// Each file also has a good change, which must not take effect.
	const narrowed = "services:\n  - {name: kube-apiserver, port: 6443, backends: [192.0.2.12]}\n"
	for _, bad := range []struct {
		text, phrase string
		code         int
	}{
		{"failovertime_: 1s\n", "cpvip.yaml:6", 2},
		{"gossipPort: 7000\n", "gossipPort: a change to this key needs a restart", 2},
		{"  - {port: 8443, address: 192.0.2.11, backends: [192.0.2.12]}\n", "8443", 1},
	} {
		node.WriteConfig(c.Config + narrowed + bad.text)
		result := node.CLI("reload")
		if result.Code != bad.code {
			t.Errorf("reloading with %q exited with %d, want %d", bad.text, result.Code, bad.code)
		}
		lab.RequirePhrases(t, result.Stderr, bad.phrase)
		lab.RequirePhrases(t, node.AwaitWarning("reload-refused"), bad.phrase)
		if node.Status().Config.Hash != hash {
			t.Error("the config in force has changed")
		}
		awaitReach(t, c, c.Client, c.Endpoint(), "cp1", "cp2", "cp3")
	}

	node.WriteConfig(c.Config)
	node.Daemon.Signal(syscall.SIGHUP)
	node.AwaitStatus("the refusal is over", func(s status.Status) bool { return s.Config.ReloadError == "" })
	requireDelivery(t, watches, c.Nodes...)
}
