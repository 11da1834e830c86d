//go:build programs

package holder

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func loadRules(t *testing.T, node *rig.Node, rules string) {
	t.Helper()
	node.WriteFile("/etc/rules.nft", rules+"\n")
	if result := node.Run([]string{lab.Program(t, "nft", "apt-get install nftables"), "-f", "/etc/rules.nft"}); result.Code != 0 {
		t.Fatalf("nft: %s", result.Stderr)
	}
}

func dropInvalid(t *testing.T, node *rig.Node, hooks ...string) {
	t.Helper()
	for _, hook := range hooks {
		loadRules(t, node, fmt.Sprintf("table inet guard {\nchain on_%[1]s {\ntype filter hook %[1]s priority 0\nct state invalid drop\n}\n}", hook))
	}
}

func TestClientsAreWokenPastTheNewHoldersFirewall(t *testing.T) {
	rig.UnderEachSteering(t, func(t *testing.T, steering string) {
		for name, test := range map[string]struct {
			hooks []string
			// strict makes the client's answer invalid too, and so the kernel's reset.
			strict, ipv6 bool
		}{
			"output":             {hooks: []string{"output"}},
			"output, strict":     {hooks: []string{"output"}, strict: true},
			"input, strict":      {hooks: []string{"input"}, strict: true},
			"both":               {hooks: []string{"input", "output"}},
			"both, strict, IPv6": {hooks: []string{"input", "output"}, strict: true, ipv6: true},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				options := rig.Options{Nodes: 2, Extra: "steering: " + steering}
				if test.ipv6 {
					options.VIPs = []netip.Addr{rig.VIP6}
				}
				c := rig.Start(t, options)
				holder := c.AwaitHolder()
				next := c.Others(holder)[0]
				dropInvalid(t, next, test.hooks...)
				if test.strict {
					next.Sysctl("net/netfilter/nf_conntrack_tcp_loose", "0")
				}
				watches := map[string]*rig.Watch{}
				for _, client := range []*lab.Host{
					c.Client, next.Host, next.Behind("pod", lab.Routed),
					c.LAN.Host("gateway", "192.0.2.60", "2001:db8::60").Behind("firewalled", lab.Firewall),
					c.LAN.Host("router", "192.0.2.61", "2001:db8::61").Behind("masqueraded", lab.Masquerade),
				} {
					watches[client.Name] = c.OpenDoomedWatch(holder, client)
				}
				awaitClientsKnown(c, holder, len(watches))

				holder.PowerOff()
				for name, watch := range watches {
					awaitReset(t, name, watch)
				}
				s := next.AwaitStatus("all are counted", func(s status.Status) bool { return s.Counters.ClientsWoken == uint64(len(watches)) })
				if warning := rig.Warning(s, "wake-failed"); warning != "" {
					t.Error(warning)
				}
			})
		}
	})
}

func TestClientsThatCannotBeWokenAreNotCountedAndAreWarnedOf(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 2})
	holder := c.AwaitHolder()
	next, other := c.Others(holder)[0], c.LAN.Host("other", "192.0.2.60")
	loadRules(t, next, fmt.Sprintf("table netdev guard {\nchain out {\ntype filter hook egress device eth0 priority 0\nip daddr %s drop\n}\n}", c.Client.IP))
	cutOff, reachable := c.OpenWatch(c.Client, c.Endpoint()), c.OpenWatch(other, c.Endpoint())
	awaitClientsKnown(c, holder, 2)

	holder.PowerOff()
	awaitReset(t, other.Name, reachable)
	lab.RequirePhrases(t, next.AwaitWarning("wake-failed"), "could not tell 1 of")
	awaitEndOfWaking(t, next)
	if woken := next.Status().Counters.ClientsWoken; woken != 1 || !cutOff.Open() {
		t.Errorf("%d are counted as woken; the filtered client's watch is open: %v", woken, cutOff.Open())
	}
}
