package holder

import (
	"slices"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// awaitRenewal leaves a stall the whole lease, so that a busy machine which lengthens it fails no test.
func awaitRenewal(t *testing.T, holder *rig.Node) {
	t.Helper()
	updates, done := make(chan netlink.AddrUpdate, 64), make(chan struct{})
	defer close(done)
	lab.Check(t, netlink.AddrSubscribeAt(holder.Namespace(), updates, done))
	select {
	case <-updates:
	case <-time.After(lab.Patience):
		t.Fatal("the holder does not renew its lease")
	}
}

func TestStalledHolderKeepsTheVIP(t *testing.T) {
	t.Parallel()
	for _, extra := range []string{"failoverTime: 500ms", "failoverTime: 100ms", "conflictCheck: tcp"} {
		t.Run(extra, func(t *testing.T) {
			t.Parallel()
			c := rig.Start(t, rig.Options{Extra: extra})
			c.ForbidMoves()
			holder, watch := c.AwaitHolder(), c.OpenWatch(c.Client, c.Endpoint())
			awaitRenewal(t, holder)
			holder.Daemon.Freeze()
			lab.Consistently(t, 1500*time.Millisecond, "the stalled holder has the VIP", holder.Holds)
			holder.Daemon.Thaw()
			keepsVIP(t, c, holder)
			requireFlowing(t, c, watch)
		})
	}
}

func TestBriefSilenceOfTheLinkMovesNothing(t *testing.T) {
	t.Parallel()
	const silence = 250 * time.Millisecond
	// The last probe comes 430 ms after the last heartbeat, and heartbeats 125 ms apart.
	const tolerated = 420 * time.Millisecond
	c := rig.Start(t, rig.Options{})
	for range 20 {
		holder, watch := c.AwaitHolder(), c.OpenWatch(c.Client, c.Endpoint())
		heartbeats := c.Others(holder)[0].Tap(func(f lab.Frame) bool {
			d := f.UDP()
			return !f.Sent && d != nil && d.From.Addr() == holder.IP && len(d.Payload) > 200
		})
		lab.Eventually(t, "a heartbeat arrives", func() bool { return len(heartbeats.Frames()) > 0 })
		moves := c.WatchHolders()
		heal := c.LAN.Partition(rig.Hosts(holder), append(rig.Hosts(c.Others(holder)...), c.Client))
		time.Sleep(silence)
		heard := heartbeats.Frames()
		heal()
		if time.Since(heard[len(heard)-1].Time) > tolerated {
			c.AwaitSettled()
			continue // this machine made the fault longer than the one meant
		}
		keepsVIP(t, c, holder)
		if moves.Stop(); moves.Moves() > 0 {
			t.Error("another node took the VIP")
		}
		requireFlowing(t, c, watch)
		return
	}
	t.Fatal("this machine is too busy to cut a link for just", silence)
}

func TestAddressLeavesADeadDaemonUnaided(t *testing.T) {
	rig.NeedsRelay(t, "direct clients outlive the daemon")
	t.Parallel()
	for _, fault := range []string{"killed", "frozen"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			c := rig.Start(t, rig.Options{})
			c.ForbidTwoHolders()
			holder, watch := c.AwaitHolder(), c.OpenWatch(c.Client, c.Endpoint())
			awaitClientsKnown(c, holder, 1)
			if fault == "killed" {
				holder.Kill()
			} else {
				holder.Daemon.Freeze()
			}
			successor := c.AwaitHolder(holder)
			c.AwaitServing()
			lab.Eventually(t, "the watch ends", func() bool { return !watch.Open() })
			if fault == "frozen" {
				holder.Daemon.Thaw()
				holder.AwaitStatus("it follows its successor", func(s status.Status) bool { return s.Role == status.RoleStandby && s.Holder == successor.Name })
				keepsVIP(t, c, successor)
			}
		})
	}
}

func TestPausedMachineResumes(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{})
	c.AwaitServing()
	paused := c.AwaitHolder()
	// Resuming within the lease is the harder case: like a machine whose clock stood still, it believes that it holds.
	awaitRenewal(t, paused)
	paused.Daemon.Freeze()
	heal := c.LAN.Partition(rig.Hosts(paused), append(rig.Hosts(c.Others(paused)...), c.Client))
	lab.Eventually(t, "another node takes the VIP", func() bool { return slices.ContainsFunc(c.Others(paused), (*rig.Node).Holds) })
	c.AwaitServing()
	heal()
	paused.Daemon.Thaw()

	holder := c.AwaitHolder()
	awaitNeighbor(t, c, rig.VIP, holder)
	keepsVIP(t, c, holder)
}
