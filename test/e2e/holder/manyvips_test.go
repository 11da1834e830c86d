package holder

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func manyVIPs(ipv4, ipv6 int) (vips []netip.Addr) {
	for first, count := range map[netip.Addr]int{rig.VIP: ipv4, rig.VIP6: ipv6} {
		for vip := first; count > 0; vip, count = vip.Next(), count-1 {
			vips = append(vips, vip)
		}
	}
	slices.SortFunc(vips, netip.Addr.Compare)
	return vips
}

// moveAll powers the holder off, and returns the time from the first VIP that the client finds again to the last.
func moveAll(t lab.TB, c *rig.Cluster) time.Duration {
	holder := c.AwaitHolder()
	for _, vip := range c.VIPs {
		awaitBalanced(t, c, netip.AddrPortFrom(vip, rig.Port).String())
	}
	holder.PowerOff()
	var first time.Time
	lab.Eventually(t, "the client knows the new holder of every VIP", func() bool {
		stale := slices.DeleteFunc(slices.Clone(c.VIPs), func(vip netip.Addr) bool { return !slices.Equal(c.Client.Neighbor(vip), holder.MAC) })
		if first.IsZero() && len(stale) < len(c.VIPs) {
			first = time.Now()
		}
		return len(stale) == 0
	})
	spread := time.Since(first)
	for _, vip := range c.VIPs {
		awaitBalanced(t, c, netip.AddrPortFrom(vip, rig.Port).String())
	}
	return spread
}

func TestAnOlderConfigWithTooManyVIPsRunsAndIsWarned(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{VIPs: manyVIPs(config.MaxIPv4VIPs+1, 1)})
	lab.RequirePhrases(t, c.Nodes[0].AwaitWarning("too-many-vips"), "5 IPv4 VIPs")
	if result := c.Nodes[0].CLI("validate"); result.Code == 0 {
		t.Error("validate accepts the config")
	}
	moveAll(t, c)
}

func BenchmarkMostVIPs(b *testing.B) {
	var spreads []time.Duration
	rig.Repeat(b, func(t lab.TB) {
		spreads = append(spreads, moveAll(t, rig.Start(t, rig.Options{VIPs: manyVIPs(config.MaxIPv4VIPs, config.MaxVIPs-config.MaxIPv4VIPs)})))
	})
	rig.ReportTimes(b, "spread", spreads, time.Second)
}
