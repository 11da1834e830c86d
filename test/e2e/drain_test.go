package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func TestDrainOutlivesAFailoverAndAReboot(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{})
	c.ForbidTwoHolders()
	holder := c.AwaitHolder()
	// The first of the others would be next in line.
	drained, third := c.Others(holder)[0], c.Others(holder)[1]
	watches := watchOnEach(t, c)

	third.MustCLI("drain", drained.Name, "--timeout", "300ms")
	awaitWatchReset(t, watches[drained.Name])
	requireDelivery(t, watches, holder, third)
	if got := c.Spread(c.Client, c.Endpoint(), 12); got[drained.Name] > 0 {
		t.Errorf("the drained backend got clients: %v", got)
	}

	drained.PowerOff()
	drained.PowerOn()
	drained.AwaitStatus("it knows of its own drain", func(s status.Status) bool {
		return slices.ContainsFunc(s.Members, func(m status.Member) bool { return m.Name == drained.Name && m.Drained })
	})
	third.AwaitStatus("every member is back", func(s status.Status) bool { return len(s.Faults()) == 0 })
	holder.PowerOff()
	if next := c.AwaitHolder(holder); next != third {
		t.Errorf("%s took the VIP though it is drained", next.Name)
	}
	third.AwaitBackend(holder.APIAddress(), status.BackendDown)
	third.AwaitBackend(drained.APIAddress(), status.BackendDrained)
	c.AwaitServing()
	awaitReach(t, c, c.Client, c.Endpoint(), third.Name)

	drained.MustCLI("undrain")
	awaitReach(t, c, c.Client, c.Endpoint(), third.Name, drained.Name)
}

func TestDrainOfTheHolderMovesTheVIP(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{})
	c.ForbidTwoHolders()
	holder := c.AwaitHolder()
	holder.MustCLI("drain", "--timeout", "300ms")
	if holder.Holds() {
		t.Error("the drain returned before the VIP had moved")
	}
	c.AwaitHolder(holder)
	c.AwaitServing()
	awaitReach(t, c, c.Client, c.Endpoint(), namesOfNodes(c.Others(holder)...)...)
}

func TestDrainOfTheHolderWarnsAndWaitsForRequestsOnAnyBackend(t *testing.T) {
	rig.NeedsRelay(t, "direct clients outlive the move")
	t.Parallel()
	c := rig.Start(t, rig.Options{})
	holder := c.AwaitHolder()
	other := c.Others(holder)[0]
	watch := c.OpenWatchOn(other, c.Client)

	drain := other.Background([]string{"drain", holder.Name, "--timeout", "10m"})
	drain.AwaitOutput("Moving it resets every client")
	holder.AwaitBackend(holder.APIAddress(), status.BackendDrained)
	// Neither a restart nor a lost question ends the wait.
	holder.MustCLI("restart")
	heal := c.LAN.Block(other.Host, holder.Host, lab.TCP, 7640)
	stay := func() bool { return holder.Holds() && watch.Open() }
	lab.Consistently(t, 1300*time.Millisecond, "the VIP and the request stay", stay)
	heal()
	lab.Consistently(t, 4*time.Second, "the VIP and the request stay", stay)
	watch.Close()
	if result := drain.Wait(); result.Code != 0 || holder.Holds() {
		t.Fatalf("the drain exited with %d, or left the VIP: %s", result.Code, result.Stderr)
	}

	// A command that is interrupted no longer holds the VIP back.
	holder = c.AwaitHolder(holder)
	c.OpenWatch(c.Client, c.Endpoint())
	drain = holder.Background([]string{"drain", "--timeout", "10m"})
	holder.AwaitBackend(holder.APIAddress(), status.BackendDrained)
	drain.Kill()
	c.AwaitHolder(holder)
}

func TestDrainWaitsForConnectionsToEnd(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{})
	drained := c.Others(c.AwaitHolder())[0]
	watches := watchOnEach(t, c)

	drain := drained.Background([]string{"drain", drained.IP.String(), "--timeout", "10m"})
	drained.AwaitBackend(drained.APIAddress(), status.BackendDrained)
	lab.Consistently(t, time.Second, "the drain waits", drain.Running)
	requireDelivery(t, watches, c.Nodes...)
	watches[drained.Name].Close()
	if result := drain.Wait(); result.Code != 0 {
		t.Errorf("the drain exited with %d: %s", result.Code, result.Stderr)
	}
}

func TestLastServingBackendIsNotDrainedAndADrainedOneIsTheLastResort(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{})
	holder := c.AwaitHolder()
	drained, last := c.Others(holder)[0], c.Others(holder)[1]
	holder.MustCLI("drain", drained.Name)
	holder.API.Stop()

	for _, node := range c.Nodes {
		// Each node goes by its own checks, and status would show the holder's.
		node.Daemon.AwaitOutput("(" + holder.Name + ") of kube-apiserver is down: connection refused")
		result := node.CLI("drain", last.Name)
		if result.Code != 1 {
			t.Fatalf("on %s, draining the last backend exited with %d", node.Name, result.Code)
		}
		lab.RequirePhrases(t, result.Stderr, "last serving backend")
	}
	awaitReach(t, c, c.Client, c.Endpoint(), last.Name)

	if result := holder.CLI("drain", "cp9"); result.Code == 0 {
		t.Errorf("a host that is unknown was drained: %s", result.Stdout)
	}
	last.API.Stop()
	awaitReach(t, c, c.Client, c.Endpoint(), drained.Name)
}
