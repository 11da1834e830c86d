package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

const noPeers = "vip: 192.0.2.100\nsecret: " + rig.Secret

func awaitMissing(observer, lost *rig.Node) {
	observer.AwaitStatus(lost.Name+" is missing", func(s status.Status) bool {
		return rig.Member(s, lost.Name).State == status.MemberMissing && s.Health() == status.Degraded
	})
}

func awaitSize(observer *rig.Node, members, backends int) {
	observer.AwaitStatus(fmt.Sprintf("it is healthy with %d members and %d backends", members, backends), func(s status.Status) bool {
		return len(s.Members) == members && len(s.Services[0].Backends) == backends && s.Health() == status.Healthy
	})
}

func TestADeadMemberStaysMissingUntilItIsForgotten(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Config: noPeers})
	first, second, dead := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	c.StartWith(first)
	first.RequireRefusal(1, "is alive", "forget", dead.Name)
	first.RequireRefusal(1, "not a member", "forget", "cp9")
	first.RequireRefusal(2, "name one node", "forget", "")
	first.MustCLI("drain", dead.Name, "--timeout", "0")
	dead.PowerOff()
	awaitMissing(first, dead)
	lab.RequirePhrases(t, first.AwaitWarning("member-missing"), "cpvip forget 192.0.2.13")

	t.Log("even if every other node restarts")
	second.Stop()
	first.Stop()
	first.Start()
	second.Start()
	c.AwaitSettled()
	awaitMissing(first, dead)
	awaitMissing(second, dead)

	t.Log("a node that was away does not bring it back")
	second.Stop()
	for range 2 {
		lab.RequirePhrases(t, first.MustCLI("forget", dead.Name), "is forgotten")
		first.MustCLI("undrain", dead.Name)
		first.MustCLI("undrain", dead.IP.String())
	}
	second.Start()
	awaitSize(first, 2, 2)
	awaitSize(second, 2, 2)

	t.Log("it is welcome again, and not drained")
	dead.PowerOn()
	awaitSize(first, 3, 3)
	first.AwaitBackend(dead.APIAddress(), status.BackendReady)
}

func TestAMissingMemberIsForgottenAfterTheStatedTime(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Config: noPeers, Nodes: 2})
	holder := c.AwaitHolder()
	dead := c.Others(holder)[0]
	dead.PowerOff()
	awaitMissing(holder, dead)
	holder.WriteConfig(c.Config + "forgetAfter: 1s")
	holder.MustCLI("reload")
	awaitSize(holder, 1, 1)
	holder.Daemon.AwaitOutput("missing for 1s")
}

func TestABackendOutlivesItsCpvip(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Config: noPeers, Extra: "forgetAfter: 1s"})
	holder, stopped, killed := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	c.StartWith(holder)
	stopped.Stop()
	killed.Kill()
	awaitSize(holder, 1, 3)
	if len(holder.Events(stopped.Name, "missing")) > 0 || len(holder.Events(killed.Name, "is missing")) != 1 {
		t.Errorf("only the killed one went missing: %v", holder.Events())
	}
	holder.Stop()
	holder.Start()
	awaitSize(holder, 1, 3)
	if spread := c.Spread(c.Client, c.Endpoint(), 30); len(spread) != 3 {
		t.Errorf("requests went to %v", spread)
	}

	t.Log("it goes when it fails, without a fault, and returns when it passes")
	stopped.API.Kill()
	awaitSize(holder, 1, 2)
	stopped.API.Start()
	awaitSize(holder, 1, 3)

	t.Log("forgetting never takes the last backend")
	holder.API.Kill()
	holder.AwaitBackend(holder.APIAddress(), status.BackendDown)
	holder.MustCLI("forget", stopped.Name)
	holder.RequireRefusal(1, "last serving backend", "forget", killed.Name)
	if spread := c.Spread(c.Client, c.Endpoint(), 5); spread[killed.Name] != 5 {
		t.Errorf("requests went to %v", spread)
	}
}

func TestAMemberThatLeavesOnPurposeIsNeverMissing(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Config: noPeers})
	leaving := c.AwaitHolder()
	leaving.Stop()
	leaving.PowerOff()
	for _, node := range c.Others(leaving) {
		awaitSize(node, 2, 2)
	}
	lab.Consistently(t, time.Second, "it stays away", func() bool { return len(c.Others(leaving)[0].Status().Members) == 2 })
}

func TestAPeerIsForgottenByRemovingItFromTheConfig(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	reloaded, restarted, dead := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	c.StartWith(reloaded)
	dead.PowerOff()
	awaitMissing(reloaded, dead)
	reloaded.RequireRefusal(1, "is listed in `peers`", "forget", dead.Name)
	restarted.Stop()
	for _, node := range slices.Backward(c.Others(dead)) {
		node.WriteConfig(noPeers + "\npeers: [192.0.2.11, 192.0.2.12]")
	}
	restarted.Start()
	restarted.AwaitStatus("two members are left", func(s status.Status) bool { return len(s.Members) == 2 && rig.CountAlive(s) == 2 })
	reloaded.MustCLI("reload")
	awaitSize(restarted, 2, 2)
	awaitSize(reloaded, 2, 2)
}
