package holder

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func TestFirstNodeServesBeforeAnythingElseExists(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{NoAPIServers: true, NoCAFile: true})
	first := c.Nodes[1]
	c.Nodes[0].Detach()
	c.Nodes[2].Detach()
	first.Start()
	awaitRole(first, status.RoleHolder)

	address, _ := first.Address(rig.VIP)
	if ones, _ := address.Mask.Size(); ones != 32 || address.Flags&unix.IFA_F_DEPRECATED == 0 || address.ValidLft > 3 {
		t.Errorf("the VIP is not a deprecated host address on a lease: %v, flags %#x, %d s left", address, address.Flags, address.ValidLft)
	}
	if result := first.CLI("status"); result.Code != 1 {
		t.Errorf("with no apiserver, status exited with %d", result.Code)
	}
	first.API.Start()
	if name, err := c.Get(c.Client, c.Endpoint()); name != first.Name {
		t.Errorf("the first request after the apiserver listened got %q, %v", name, err)
	}
}

func TestSurvivorServes(t *testing.T) {
	t.Parallel()
	for _, size := range []struct{ nodes, deaths int }{{1, 0}, {2, 1}, {3, 1}, {3, 2}, {5, 4}} {
		t.Run(fmt.Sprintf("%d of %d die", size.deaths, size.nodes), func(t *testing.T) {
			t.Parallel()
			c := rig.Start(t, rig.Options{Nodes: size.nodes})
			c.ForbidTwoHolders()
			c.AwaitServing()
			holder := c.AwaitHolder()
			dead := append([]*rig.Node{holder}, c.Others(holder)...)[:size.deaths]
			for _, node := range slices.Backward(dead) {
				node.Detach()
			}
			successor := c.AwaitHolder(dead...)
			c.AwaitServing()
			if size.deaths == 0 {
				return
			}
			lab.RequirePhrases(t, awaitRole(successor, status.RoleHolder).HolderReason, holder.Name+" stopped answering")

			// The returning nodes do not take it back.
			for _, node := range dead {
				node.PowerOff()
			}
			for _, node := range dead {
				node.PowerOn()
			}
			c.AwaitSettled()
			keepsVIP(t, c, successor)
		})
	}
}

func TestBackendHealthDoesNotMoveTheVIP(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{})
	c.ForbidMoves()
	holder := c.AwaitHolder()

	holder.API.Kill()
	holder.AwaitBackend(holder.APIAddress(), status.BackendDown)
	c.AwaitServing()
	holder.API.Start()

	awaitAll := func(state status.BackendState) {
		holder.AwaitStatus("every backend is "+string(state), func(s status.Status) bool { return rig.CountBackends(s, state) == 3 })
	}
	for _, readiness := range []lab.Readiness{lab.Hanging, lab.EtcdFailed} {
		for _, node := range c.Nodes {
			node.API.SetReadiness(readiness)
		}
		awaitAll(status.BackendUnready)
		c.AwaitServing()
	}
	for _, node := range c.Nodes {
		node.API.Kill()
	}
	awaitAll(status.BackendDown)
	// Longer than a holder may lack a backend that a peer has.
	lab.Consistently(t, 11*time.Second, "the holder keeps the VIP", holder.Holds)

	first := c.Others(holder)[1]
	first.API.SetReadiness(lab.Ready)
	first.API.Start()
	if name, err := c.Get(c.Client, c.Endpoint()); name != first.Name {
		t.Errorf("the first request after %s returned got %q, %v", first.Name, name, err)
	}
	keepsVIP(t, c, holder)
}

func TestHolderCutOffFromEveryBackendHandsOver(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{})
	c.ForbidTwoHolders()
	holder := c.AwaitHolder()
	holder.API.Kill()
	c.LAN.Block(holder.Host, nil, lab.TCP, rig.Port)
	successor := c.AwaitHolder(holder)
	lab.RequirePhrases(t, awaitRole(successor, status.RoleHolder).HolderReason, "reaches no serving backend")
	c.AwaitServing()
}

func TestQuietClusterLogsNothing(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{})
	c.Nodes[2].MustCLI("wait", "--for", "healthy")
	var logs []string
	for _, node := range c.Nodes {
		node.Daemon.AwaitOutput("the VIP")
		lab.Eventually(t, "it has logged its backends", func() bool { return strings.Count(node.Log(), " is ready") >= 3 })
		lab.Eventually(t, "it has logged its peers", func() bool { return strings.Count(node.Log(), " joined") >= 2 })
		logs = append(logs, node.Log())
	}
	c.Spread(c.Client, c.Endpoint(), 20)
	keepsVIP(t, c, c.AwaitHolder())
	for i, node := range c.Nodes {
		if s := node.Status(); node.Log() != logs[i] || len(s.Warnings) > 0 || len(s.Counters.GossipDropped) > 0 {
			t.Errorf("%s warned of %v, dropped %v, and logged:\n%s", node.Name, s.Warnings, s.Counters.GossipDropped, strings.TrimPrefix(node.Log(), logs[i]))
		}
		if strings.Contains(node.Log(), rig.Secret) {
			t.Errorf("%s logged the secret", node.Name)
		}
	}
}

func TestMissingCapabilityIsNamed(t *testing.T) {
	t.Parallel()
	node := rig.New(t, rig.Options{Nodes: 1, Extra: "steering: bpf"}).Nodes[0]
	for name, without := range map[string]lab.Option{
		"CAP_NET_ADMIN": lab.Without(unix.CAP_NET_ADMIN),
		"CAP_NET_RAW":   lab.Without(unix.CAP_NET_RAW),
		"CAP_BPF":       lab.Without(unix.CAP_BPF, unix.CAP_SYS_ADMIN),
	} {
		if result := node.CLIWith([]string{"run"}, without); result.Code != 1 || !strings.Contains(result.Stderr, name) {
			t.Errorf("without %s, run exited with %d: %s", name, result.Code, result.Stderr)
		}
	}
}

func TestSteeringFallsBackToNFTables(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 1})
	c.Start(lab.Only(unix.CAP_NET_ADMIN, unix.CAP_NET_RAW))
	c.AwaitServing()
	if steering := c.Nodes[0].Status().Steering; steering != "nftables" {
		t.Errorf("without CAP_BPF it steers by %s", steering)
	}
}

func TestSteeringByListenBindsTheVIP(t *testing.T) {
	rig.NeedsRelay(t, "direct clients outlive a handover")
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 2, Extra: "steering: listen\nservices: [{port: 443, backendPort: 6443}]"})
	c.Nodes[0].MustCLI("wait", "--for", "healthy")
	holder := c.AwaitHolder()
	watch := c.OpenWatch(c.Client, "192.0.2.100:443")
	holder.MustCLI("handover")
	awaitReset(t, "the client", watch)
	if _, err := c.Get(c.Client, "192.0.2.100:443"); err != nil {
		t.Error(err)
	}
}
