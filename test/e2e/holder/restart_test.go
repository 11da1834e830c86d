package holder

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func TestSecondDaemonAndCleanupAreRefused(t *testing.T) {
	rig.UnderEachSteering(t, func(t *testing.T, steering string) {
		c := rig.Start(t, rig.Options{Nodes: 2, Extra: "steering: " + steering})
		c.ForbidMoves()
		holder, watch := c.AwaitHolder(), c.OpenWatch(c.Client, c.Endpoint())
		for _, command := range []string{"run", "run --socket /run/other.sock", "cleanup", "cleanup --force"} {
			if result := holder.CLI(strings.Fields(command)...); result.Code != 1 || !strings.Contains(result.Stderr, "another cpvip is running") {
				t.Errorf("cpvip %s exited with %d: %s", command, result.Code, result.Stderr)
			}
		}
		if s := holder.Status(); s.Role != status.RoleHolder || s.Counters.Transitions != 1 {
			t.Errorf("the daemon was disturbed: %+v", s)
		}
		requireFlowing(t, c, watch)
		watch.Close()
		awaitBalanced(t, c, c.Endpoint())
	})
}

func TestQuickRestartKeepsTheVIP(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{})
	c.ForbidMoves()
	holder := c.AwaitHolder()
	awaitRenewal(t, holder)
	holder.Kill()
	holder.Start()
	lab.RequirePhrases(t, awaitRole(holder, status.RoleHolder).HolderReason, "restarted within the lease")
	keepsVIP(t, c, holder)
	c.AwaitSettled()
}

func TestCleanupRemovesOnlyWhatIsOurs(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 1})
	node := c.AwaitHolder()
	stray := openStray(t, c, node)
	lab.RequirePhrases(t, node.MustCLI("cleanup"), "removed")
	if node.Holds() {
		t.Error("the VIP is still there")
	}
	awaitReset(t, "the client", stray)
	lab.RequirePhrases(t, node.MustCLI("cleanup"), "nothing to clean up")

	node.AddAddress("192.0.2.100/32")
	if lab.RequirePhrases(t, node.MustCLI("cleanup"), "--force"); !node.Holds() {
		t.Error("another program's address was removed")
	}
	if node.MustCLI("cleanup", "--force"); node.Holds() {
		t.Error("--force left the address")
	}
}

func TestHandoverRightAfterAStartWaitsToHearTheHolder(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 2})
	holder := c.AwaitHolder()
	standby := c.Others(holder)[0]
	standby.Stop()
	heal := c.LAN.Block(holder.Host, standby.Host, lab.UDP, 7640)
	standby.Start()
	holder.AwaitStatus("it is back", func(s status.Status) bool { return rig.CountAlive(s) == 2 })
	handover := standby.Background([]string{"handover"})
	lab.Consistently(t, 300*time.Millisecond, "the command waits", handover.Running)
	heal()
	handover.AwaitOutput(standby.Name + " holds the VIP now")
}

func TestAStopIsNoFaultForAMemberThatMissesItsDatagrams(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 2})
	observer := c.AwaitHolder()
	stopping := c.Others(observer)[0]
	c.LAN.Block(stopping.Host, observer.Host, lab.UDP, 7640)
	stopping.Stop()
	observer.Daemon.AwaitOutput("left: its cpvip was stopped")
}

func TestHandoverSaysWhyItCannot(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 2})
	c.ForbidMoves()
	holder := c.AwaitHolder()
	standby := c.Others(holder)[0]
	refused := func(phrase string, args ...string) {
		t.Helper()
		if result := holder.CLI(append([]string{"handover"}, args...)...); result.Code != 1 || !strings.Contains(result.Stderr, phrase) {
			t.Errorf("handover %v exited with %d: %s", args, result.Code, result.Stderr)
		}
	}
	lab.RequirePhrases(t, standby.MustCLI("handover", holder.Name), "already")
	refused("not a member", "nobody")
	standby.Daemon.Freeze()
	refused("did not accept")
	standby.Daemon.Thaw()
	standby.Stop()
	awaitAlive(holder, 1)
	refused("no other node")
	refused("cannot take the VIP", standby.Name)

	if holder.Stop(); holder.Holds() {
		t.Error("the last node left the VIP behind")
	}
	if _, err := os.Stat(holder.Socket); err == nil {
		t.Error("the last node left its socket behind")
	}
}

func TestNothingPilesUpOverMovesAndCrashes(t *testing.T) {
	rig.UnderEachSteering(t, func(t *testing.T, steering string) {
		c := rig.Start(t, rig.Options{Extra: "steering: " + steering})
		c.ForbidTwoHolders()
		footprints := c.Footprints()
		for crash := range 10 {
			holder := c.AwaitHolder()
			holder.FlushRuleset()
			holder.Kill()
			holder.Start()
			c.AwaitSettled()
			awaitBalanced(t, c, c.Endpoint())
			c.Nodes[crash%3].MustCLI("handover")
		}
		for move := range 100 {
			holder := c.AwaitHolder()
			holder.FlushRuleset()
			holder.MustCLI("handover", c.Others(holder)[move%2].Name)
		}
		awaitBalanced(t, c, c.Endpoint())
		c.AwaitFootprints(footprints)
	})
}
