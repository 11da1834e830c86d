package holder

import (
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// forbidTentative fails the test if the kernel ever reports the IPv6 VIP as unusable.
func forbidTentative(t *testing.T, node *rig.Node) {
	updates, done, ended := make(chan netlink.AddrUpdate), make(chan struct{}), make(chan struct{})
	lab.Check(t, netlink.AddrSubscribeAt(node.Namespace(), updates, done))
	go func() {
		defer close(ended)
		for update := range updates {
			if update.LinkAddress.IP.Equal(rig.VIP6.AsSlice()) && update.Flags&unix.IFA_F_TENTATIVE != 0 {
				t.Errorf("the VIP was tentative on %s", node.Name)
			}
		}
	}()
	t.Cleanup(func() { close(done); <-ended })
}

func TestEveryVIPMovesTogether(t *testing.T) {
	rig.NeedsRelay(t, "direct clients outlive a handover")
	rig.UnderEachSteering(t, func(t *testing.T, steering string) {
		for name, options := range map[string]rig.Options{
			"IPv6 only":  {IPv6Only: true, Extra: "steering: " + steering},
			"dual stack": {VIPs: []netip.Addr{rig.VIP, rig.VIP6, secondVIP}, Extra: "steering: " + steering},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				c := rig.New(t, options)
				for _, node := range c.Nodes {
					forbidTentative(t, node)
				}
				c.Start()
				c.ForbidTwoHolders()
				holder := c.AwaitHolder()
				for _, move := range []func(){func() { holder.MustCLI("handover") }, func() { holder.PowerOff() }} {
					watches := map[netip.Addr]*rig.Watch{}
					awaitClientsKnown(c, holder, 0)
					for _, vip := range c.VIPs {
						watches[vip] = c.OpenWatch(c.Client, netip.AddrPortFrom(vip, rig.Port).String())
					}
					awaitClientsKnown(c, holder, len(c.VIPs))
					move()
					holder = c.AwaitHolder(holder)
					for vip, watch := range watches {
						awaitNeighbor(t, c, vip, holder)
						awaitReset(t, "the client of "+vip.String(), watch)
					}
				}
				for _, vip := range c.VIPs {
					awaitBalanced(t, c, netip.AddrPortFrom(vip, rig.Port).String())
				}
			})
		}
	})
}

func TestIPv6HoldersSettle(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{IPv6Only: true, Nodes: 2})
	c.AwaitServing()
	holder := c.AwaitHolder()
	standby := c.Others(holder)[0]

	// The holder's kernel answers the solicitation that stands in for an ARP probe.
	unblock := c.LAN.Block(nil, nil, lab.UDP, gossipPort)
	standby.AwaitWarning("gossip-blocked")
	keepsVIP(t, c, holder)
	unblock()

	standby.Detach()
	lab.Eventually(t, "the standby takes the VIP on its island", standby.Holds)
	standby.Attach()
	awaitNeighbor(t, c, rig.VIP6, c.AwaitHolder(standby))
}
