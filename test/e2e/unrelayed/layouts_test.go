package unrelayed

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func subnet(text string) *net.IPNet {
	_, network, _ := net.ParseCIDR(text)
	return network
}

// On these hosts a path passes its test, and some clients would still hang or be reset.
func TestHostsThatTreatTheVIPSpeciallyAreRelayedTo(t *testing.T) {
	for phrase, test := range map[string]struct {
		vip     string
		prepare func(*testing.T, *rig.Cluster, *rig.Node)
	}{
		"route to 203.0.113.0/24": {"203.0.113.100/24", func(*testing.T, *rig.Cluster, *rig.Node) {}},
		"routing rule 100": {"192.0.2.100", func(t *testing.T, c *rig.Cluster, node *rig.Node) {
			rule := netlink.NewRule()
			rule.Src, rule.Table, rule.Priority = subnet("192.0.2.100/32"), 7, 100
			lab.Check(t, node.Netlink().RouteAdd(&netlink.Route{Dst: subnet("198.51.100.0/24"), Gw: c.Client.IP.AsSlice(), Table: rule.Table}))
			lab.Check(t, node.Netlink().RuleAdd(rule))
		}},
		"kube-ipvs0": {"192.0.2.100", func(t *testing.T, _ *rig.Cluster, node *rig.Node) {
			node.Sysctl("net/ipv4/conf/all/arp_ignore", "1")
			link := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "kube-ipvs0"}}
			lab.Check(t, node.Netlink().LinkAdd(link))
			lab.Check(t, node.Netlink().LinkSetARPOff(link))
			lab.Check(t, node.Netlink().AddrAdd(link, &netlink.Addr{IPNet: subnet("192.0.2.100/32")}))
		}},
	} {
		t.Run(phrase, func(t *testing.T) {
			t.Parallel()
			address, _, _ := strings.Cut(test.vip, "/")
			c := newDirect(t, rig.Options{Nodes: 2, VIPs: []netip.Addr{netip.MustParseAddr(address)}, Extra: rig.DirectService + "\ninterface: eth0"})
			client := c.LAN.Host("near", strings.TrimSuffix(address, "100")+"60")
			for _, node := range c.Nodes {
				test.prepare(t, c, node)
				node.WriteConfig(strings.Replace(c.Config, address, test.vip, 1))
			}
			c.Nodes[0].Start(unit)
			c.Nodes[0].Daemon.AwaitOutput("took the VIP")
			c.Nodes[1].Start(unit)
			for _, node := range c.Nodes {
				c.Nodes[0].AwaitStatus("it says why "+node.Name+" is relayed to", func(s status.Status) bool {
					return strings.Contains(rig.Backend(s, node.APIAddress()).ForwardingReason, phrase)
				})
			}
			c.Nodes[0].AwaitWarning("direct-fallback")
			if seen := seenFrom(t, c, client, c.VIPs[0], 4); seen[client.IP] > 0 {
				t.Errorf("the apiservers saw %v", seen)
			}
		})
	}
}
