package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

const (
	streamsEndpoint = "192.0.2.100:7000"
	streamsService  = `
services:
  - {name: kube-apiserver, port: 6443}
  - {name: streams, port: 7000, backends: ["192.0.2.30:7001"], check: {type: tcp}}
`
)

var everyKindOfStream = rig.Load{Idle: 10, Chatty: 1, Bulk: 1, Stopped: 2, BulkPause: 10 * time.Millisecond}

// startWithStreams runs each node's daemon from a link of its own, which a test can point elsewhere.
func startWithStreams(t *testing.T, options rig.Options) *rig.Cluster {
	c := rig.New(t, options)
	rig.ServeStreams(t, c.LAN.Host("server", "192.0.2.30"), ":7001")
	for _, node := range c.Nodes {
		link := filepath.Join(lab.TempDir(t), "cpvip")
		lab.Check(t, os.Symlink(rig.Binary(t), link))
		node.Program = link
		node.Start()
	}
	return c
}

// loadWithStreams also makes new connections all the time. finish fails the test if anything was lost.
func loadWithStreams(t *testing.T, from *lab.Host, address string) (finish func()) {
	try := func() error { return rig.TryStream(from, address) }
	lab.Eventually(t, "the streams' service answers", func() bool { return try() == nil })
	streams, probe := rig.OpenStreams(t, from, address, everyKindOfStream), rig.StartProbe(t, 10*time.Millisecond, try)
	return func() {
		t.Helper()
		requireNoFailedRequest(t, probe)
		streams.Finish()
	}
}

func restartInPlace(t *testing.T, node *rig.Node) string {
	t.Helper()
	said := node.MustCLI("restart")
	lab.RequirePhrases(t, said, "restarted in place")
	if !node.Running() {
		t.Fatal("the daemon's process has ended")
	}
	return said
}

func TestRestartKeepsTheVIPAndEveryConnection(t *testing.T) {
	test := func(t *testing.T, steering, services string) {
		c := startWithStreams(t, rig.Options{Nodes: 2, Extra: "steering: " + steering + services})
		c.AwaitHealthy()
		c.ForbidMoves()
		holder := c.AwaitHolder()
		standby := c.Others(holder)[0]
		finish := loadWithStreams(t, c.Client, streamsEndpoint)
		before, kernel := holder.Status(), holder.KernelFootprint()

		// A daemon that crashed this often would lose the VIP.
		for range 4 {
			restartInPlace(t, holder)
			requireCarriedOver(t, before, holder.Status())
		}
		restartInPlace(t, standby)
		if s := standby.Status(); s.Holder != holder.Name || s.ClientsToWake == 0 {
			t.Errorf("the standby knows the holder %q, and %d of its clients", s.Holder, s.ClientsToWake)
		}
		finish()
		c.AwaitHealthy()
		if now := holder.KernelFootprint(); now != kernel {
			t.Errorf("the holder's kernel had %+v, and has %+v", kernel, now)
		}
		for _, node := range c.Nodes {
			if log := node.Log(); strings.Contains(log, "is missing") || strings.Count(log, "took the VIP")+strings.Count(log, "released the VIP") > 1 {
				t.Errorf("%s noticed a restart", node.Name)
			}
		}
	}
	t.Parallel()
	t.Run("steered", func(t *testing.T) {
		rig.UnderEachSteering(t, func(t *testing.T, steering string) { test(t, steering, streamsService) })
	})
	t.Run("listen", func(t *testing.T) {
		t.Parallel()
		test(t, "listen", strings.Replace(streamsService, "port: 6443", "port: 8443, backendPort: 6443", 1))
	})
}

func requireCarriedOver(t *testing.T, before, after status.Status) {
	t.Helper()
	if after.Role != before.Role || after.Counters.Transitions != before.Counters.Transitions || !after.Started.Equal(before.Started) ||
		after.Counters.SplicedBytes < before.Counters.SplicedBytes ||
		!slices.ContainsFunc(after.Events, func(e status.Event) bool { return e.Time.Equal(before.Events[0].Time) }) {
		t.Errorf("the status was\n%+v\nand is\n%+v", before, after)
	}
	for i, service := range before.Services {
		for j, was := range service.Backends {
			now := after.Services[i].Backends[j]
			if now.State != was.State || !now.Since.Equal(was.Since) || now.ConnectionsTotal < was.ConnectionsTotal || now.BytesSent < was.BytesSent {
				t.Errorf("a backend was %+v, and is %+v", was, now)
			}
		}
	}
}

func TestRestartedHolderIsStillReplacedWhenItDies(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 2})
	holder := c.AwaitHolder()
	standby := c.Others(holder)[0]
	restartInPlace(t, standby)
	restartInPlace(t, holder)
	watch := c.OpenDoomedWatch(holder, c.Client)
	standby.AwaitStatus("it knows of the client", func(s status.Status) bool { return s.ClientsToWake == 1 })
	restartInPlace(t, standby)

	holder.PowerOff()
	awaitWatchReset(t, watch)
	c.AwaitServing()
}

func TestRestartOfAWorkerKeepsItsNamesAndDrains(t *testing.T) {
	t.Parallel()
	const config = "services: [{name: streams, address: 127.0.0.1, port: 7000, backends: [server.example:7001, '192.0.2.31:7001'], check: {type: tcp}}]\n"
	c := rig.New(t, rig.Options{Nodes: 1, Config: config})
	rig.ServeStreams(t, c.LAN.Host("server", "192.0.2.30"), ":7001")
	rig.ServeStreams(t, c.LAN.Host("drained", "192.0.2.31"), ":7001")
	worker := c.Nodes[0]
	worker.WriteFile("/etc/hosts", "192.0.2.30 server.example\n")
	worker.Daemon = worker.Background([]string{"run", "--state-dir", "/proc/unwritable"})
	worker.AwaitBackend("192.0.2.30:7001", status.BackendReady)
	worker.MustCLI("drain", "192.0.2.31")
	finish := loadWithStreams(t, worker.Host, "127.0.0.1:7000")
	before := worker.Status()

	worker.WriteFile("/etc/hosts", "")
	worker.WriteConfig(config + "http: {listen: '127.0.0.1:7651'}\nlog: {format: console}\n")
	lab.RequirePhrases(t, restartInPlace(t, worker), "http.listen", "log.format")
	requireCarriedOver(t, before, worker.Status())
	worker.MustCLI("status", "--server", "127.0.0.1:7651")
	if result := worker.CLI("status", "--server", "127.0.0.1"); result.Code == 0 {
		t.Error("the old HTTP port still answers")
	}
	worker.Daemon.Signal(syscall.SIGHUP)
	worker.Daemon.AwaitOutput("INFO reloaded the config")
	finish()
}

func TestOldProgramKeepsServingWhenTheNewOneCannot(t *testing.T) {
	t.Parallel()
	c := startWithStreams(t, rig.Options{Nodes: 1, Extra: streamsService})
	node := c.AwaitHolder()
	link := node.Program
	node.Program = ""
	finish := loadWithStreams(t, c.Client, streamsEndpoint)
	hash := node.Status().Config.Hash
	install := func(content string, mode os.FileMode) func() {
		return func() { installProgram(t, link, content, mode) }
	}
	configure := func(config string) func() {
		return func() {
			lab.Check(t, os.Symlink(rig.Binary(t), link))
			node.WriteConfig(config)
		}
	}
	node.Listen("tcp", "127.0.0.1:7002")
	for _, fault := range []struct {
		cause string
		make  func()
	}{
		{"is missing", func() {}},
		{"permission denied", install("#!/bin/sh\n", 0o644)},
		{"exec format error", install("\x7fELF and no more", 0o755)},
		{"is not cpvip", install("#!/bin/sh\n", 0o755)},
		{"segmentation fault", install("#!/bin/sh\nkill -SEGV $$\n", 0o755)},
		{`unknown key "typo"`, configure(c.Config + "\ntypo: 1\n")},
		{"gossipPort cannot change while this node holds the VIP", configure(c.Config + "\ngossipPort: 7650\n")},
		// These two pass the check, and fail only when the old program has stopped.
		{"no such file", install("#!/bin/sh\nrm $0\nexec "+rig.Binary(t)+` "$@"`, 0o755)},
		{"cannot listen on 127.0.0.1:7002", configure(c.Config + "  - {name: busy, address: 127.0.0.1, port: 7002, backends: ['192.0.2.30:7001']}\n")},
	} {
		_ = os.Remove(link)
		node.WriteConfig(c.Config)
		fault.make()
		result := node.CLI("restart")
		if s := node.Status(); result.Code != 1 || s.Role != status.RoleHolder || s.Config.Hash != hash {
			t.Errorf("%s: it exited with %d, and the node is %s with the config %s", fault.cause, result.Code, s.Role, s.Config.Hash)
		}
		lab.RequirePhrases(t, result.Stderr, "is still serving", fault.cause)
	}
	if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", node.Daemon.PID())); string(name) != "cpvip\n" {
		t.Errorf("the process is named %q", name)
	}

	node.WriteConfig(c.Config)
	restartInPlace(t, node)
	finish()
	node.Stop()
	if left := node.KernelFootprint(); node.Holds() || left.Rules+left.Programs > 0 {
		t.Errorf("a stop left the VIP or %+v", left)
	}
}

func TestRestartOfAStandbyAppliesAnyKey(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 2})
	standby := c.Others(c.AwaitHolder())[0]
	standby.WriteConfig(c.Config + "\nsteering: nftables\ninterface: eth0\n")
	lab.RequirePhrases(t, restartInPlace(t, standby), "steering", "interface")

	// The new program finds only after it has started that the port is taken.
	standby.Listen("tcp", ":7650")
	standby.WriteConfig(c.Config + "\ngossipPort: 7650\n")
	lab.RequirePhrases(t, standby.CLI("restart").Stderr, "is still serving", "address already in use")

	c.AwaitHealthy()
	standby.MustCLI("handover", standby.Name)
	c.AwaitServing()
	if s := standby.Status(); s.Steering != "nftables" {
		t.Errorf("it steers by %s", s.Steering)
	}
}

func TestOldProgramNeedsNoFileToGoOn(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 1, Config: withSecretFile})
	node := c.Nodes[0]
	old := node.WriteFile(secretFile, rig.Secret)
	c.Start()
	c.AwaitServing()

	lab.Check(t, os.Remove(old))
	node.Listen("tcp", "127.0.0.1:7002")
	node.WriteConfig(strings.Replace(c.Config, "secretFile: "+secretFile, "secret: "+rig.Secret, 1) +
		"services: [6443, {address: 127.0.0.1, port: 7002, backends: ['192.0.2.30:7001']}]\n")
	lab.RequirePhrases(t, node.CLI("restart").Stderr, "is still serving", "cannot listen on 127.0.0.1:7002")
	c.AwaitServing()
}

func TestRestartIntoAnotherClusterLeavesTheDrainsBehind(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{})
	c.AwaitHealthy()
	standbys := c.Others(c.AwaitHolder())
	moved, drained := standbys[0], standbys[1]
	moved.MustCLI("drain", drained.Name)
	moved.WriteConfig(strings.Replace(c.Config, rig.VIP.String(), "192.0.2.101", 1))
	restartInPlace(t, moved)
	moved.AwaitBackend(drained.APIAddress(), status.BackendReady)
}

func TestRestartOutlastsAProgramThatIsSlowToStart(t *testing.T) {
	t.Parallel()
	c := startWithStreams(t, rig.Options{Nodes: 2, Extra: streamsService})
	c.AwaitHealthy()
	c.ForbidMoves()
	holder := c.AwaitHolder()
	link := holder.Program
	holder.Program = ""
	watch := c.OpenWatch(c.Client, c.Endpoint())
	lab.Check(t, os.Remove(link))
	// It takes longer than the usual lease.
	installProgram(t, link, "#!/bin/sh\n[ -z \"$CPVIP_RESTART_STATE\" ] || sleep 4\nexec "+rig.Binary(t)+` "$@"`, 0o755)
	restartInPlace(t, holder)
	if !watch.Open() || strings.Contains(holder.Log(), "released the VIP") {
		t.Errorf("the VIP was lost, and the watch has %v", watch.Err())
	}
}

func installProgram(t *testing.T, path, content string, mode os.FileMode) {
	lab.Check(t, rig.WriteProgram(path, []byte(content), mode))
}
