package unrelayed

import (
	"errors"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/direct"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// stopBesideNAT stops a daemon and leaves its flows, as on a node with kube-proxy.
func stopBesideNAT(c *rig.Cluster, node *rig.Node) {
	node.Behind("pod", lab.Masquerade)
	node.Stop()
	awaitRelayed(c, node, "does not answer")
}

func TestNewDaemonLearnsTheFlowsOfAStoppedOne(t *testing.T) {
	t.Parallel()
	c := startDirect(t, rig.Options{Extra: directWith("backends: [192.0.2.11, 192.0.2.12, 192.0.2.13]")})
	holder, stopped, watches := c.Nodes[0], c.Nodes[1], watchEach(c, c.Client)
	stopBesideNAT(c, stopped)
	holder.Kill()
	holder.Start(unit)
	c.AwaitDirect(holder, c.Nodes[2])
	requireAlive(t, watches, holder, c.Nodes[2])
	holder.MustCLI("drain", stopped.IP.String(), "--timeout", "0")
	awaitEnd(t, watches[stopped])
}

func TestFlowsOfAStoppedDaemonAreNotCountedForEver(t *testing.T) {
	t.Parallel()
	c := startDirect(t, rig.Options{})
	holder, stopped, watches := c.Nodes[0], c.Nodes[1], watchEach(c, c.Client)
	stopBesideNAT(c, stopped)
	watches[stopped].Close()
	holder.AwaitStatus("it counts none", func(s status.Status) bool { return rig.Backend(s, stopped.APIAddress()).Connections == 0 })
	if said := holder.MustCLI("drain", stopped.IP.String(), "--timeout", "10s"); strings.Contains(said, "reset") {
		t.Error(said)
	}
}

func TestStaleClientIsResetBesideADeadDaemon(t *testing.T) {
	t.Parallel()
	c := newDirect(t, rig.Options{Extra: `services:
  - {port: 6443, forwarding: direct}
  - {port: 7100, forwarding: direct, backends: [192.0.2.12], check: none}`})
	accepted := make(chan *net.TCPConn, 1)
	c.Nodes[1].Serve(":7100", func(conn net.Conn) {
		accepted <- conn.(*net.TCPConn)
		_, _ = io.Copy(io.Discard, conn)
	})
	c.StartWith(c.Nodes[0], unit)
	c.AwaitDirect()
	client, err := c.Client.Dial("tcp", at(rig.VIP, 7100))
	lab.Check(t, err)
	defer client.Close()
	server := <-accepted
	c.Nodes[2].Kill()
	time.Sleep(direct.Lifetime) // until its programs no longer refuse packets

	heal := c.LAN.Drop(nil, c.Client)
	lab.Check(t, errors.Join(server.SetLinger(0), server.Close()))
	c.Nodes[0].AwaitStatus("the server has closed", func(s status.Status) bool { return s.Services[1].Connections == 0 })
	heal()
	lab.Check(t, client.SetDeadline(time.Now().Add(lab.Patience)))
	_, _ = client.Write([]byte("anyone there?"))
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %v, want a reset", err)
	}
}

func TestFlowsOutliveACrashUnderTheUnit(t *testing.T) {
	t.Parallel()
	unitFile, err := os.ReadFile("../../../deploy/systemd/cpvip.service")
	lab.Check(t, err)
	afterStop := strings.Fields(regexp.MustCompile(`ExecStopPost=\S+ (.*)`).FindStringSubmatch(string(unitFile))[1])
	c := startDirect(t, rig.Options{})
	holder, watches := c.Nodes[0], watchEach(c, c.Client)
	holder.Kill()
	if result := holder.CLIWith(afterStop, unit); result.Code != 0 || holder.Holds() {
		t.Errorf("the VIP should be gone: %+v", result)
	}
	c.AwaitHolder(holder)
	requireAlive(t, watches, c.Nodes...)
	holder.Start(unit)
	requireAlive(t, watches, c.Nodes...)
}

func TestCleanStopRemovesWhatAnotherConfigLeft(t *testing.T) {
	t.Parallel()
	c := newDirect(t, rig.Options{})
	clean := c.Nodes[0].KernelFootprint()
	c.StartWith(c.Nodes[0], unit)
	c.AwaitDirect()
	relaying, moved := c.Nodes[1], c.Nodes[2]
	relaying.Kill()
	relaying.WriteConfig(strings.ReplaceAll(c.Config, "direct", "relay"))
	relaying.Start(unit)
	moved.WriteConfig(c.Config + "gossipPort: 7700\n")
	moved.MustCLI("restart")
	for _, node := range []*rig.Node{relaying, moved} {
		if node.Stop(); node.KernelFootprint() != clean {
			t.Errorf("%s is left with %+v", node, node.KernelFootprint())
		}
	}
}
