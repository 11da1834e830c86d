package holder

import (
	"strings"
	"testing"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func TestIdleClientsAreResetWhenTheVIPMoves(t *testing.T) {
	rig.UnderEachSteering(t, func(t *testing.T, steering string) {
		for name, move := range map[string]func(holder *rig.Node){
			"handover": func(holder *rig.Node) { holder.MustCLI("handover") },
			"SIGTERM":  (*rig.Node).Stop,
			"death":    (*rig.Node).PowerOff,
		} {
			t.Run(name, func(t *testing.T) {
				if name == "handover" {
					rig.NeedsRelay(t, "direct clients outlive it")
				}
				t.Parallel()
				c := rig.Start(t, rig.Options{Extra: "steering: " + steering})
				c.ForbidTwoHolders()
				holder, gateway := c.AwaitHolder(), c.LAN.Host("gateway", "192.0.2.60")
				clients := append(rig.Hosts(c.Others(holder)...), c.Client,
					gateway.Behind("firewalled", lab.Firewall), c.LAN.Host("router", "192.0.2.61").Behind("masqueraded", lab.Masquerade))
				remote := len(clients)
				if name != "death" {
					clients = append(clients, holder.Host, holder.Behind("pod", lab.Routed))
					remote++
				}
				watches := map[string]*rig.Watch{}
				for _, client := range clients {
					watches[client.Name] = c.OpenDoomedWatch(holder, client)
				}
				awaitClientsKnown(c, holder, remote)

				move(holder)
				for name, watch := range watches {
					awaitReset(t, name, watch)
				}
				for _, client := range clients {
					lab.Eventually(t, client.Name+" is served again", func() bool {
						_, err := c.Get(client, c.Endpoint())
						return err == nil
					})
				}
			})
		}
	})
}

// openStray opens a watch while the holder's daemon is down, which reaches its apiserver directly.
func openStray(t *testing.T, c *rig.Cluster, holder *rig.Node) *rig.Watch {
	t.Helper()
	awaitRenewal(t, holder)
	holder.Kill()
	stray := c.OpenWatch(c.Client, c.Endpoint())
	if stray.Backend != holder.Name {
		t.Fatalf("with the daemon down, %s answered", stray.Backend)
	}
	return stray
}

func TestClientsThatFellThroughAreResetToo(t *testing.T) {
	rig.NeedsRelay(t, "the kernel goes on forwarding without the daemon")
	rig.UnderEachSteering(t, func(t *testing.T, steering string) {
		for _, name := range []string{"handover", "death"} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				c := rig.Start(t, rig.Options{Extra: "steering: " + steering})
				holder := c.AwaitHolder()
				stray := openStray(t, c, holder)
				holder.Start()
				awaitRole(holder, status.RoleHolder)
				c.AwaitSettled()
				awaitClientsKnown(c, holder, 1)
				if name == "handover" {
					holder.MustCLI("handover")
				} else {
					holder.PowerOff()
				}
				awaitReset(t, "the client", stray)
			})
		}
	})
}

// awaitEndOfWaking needs a client that does not answer.
func awaitEndOfWaking(t *testing.T, holder *rig.Node) {
	t.Helper()
	lab.Eventually(t, "the last round of waking has ended", func() bool { return strings.Contains(holder.Log(), "could not be reached") })
}

func TestClientThatIsGoneIsNeitherCountedNorWarnedOf(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 2})
	holder := c.AwaitHolder()
	next := c.Others(holder)[0]
	watch := c.OpenDoomedWatch(holder, c.Client)
	c.OpenWatch(holder.Behind("pod", lab.Routed), c.Endpoint())
	awaitClientsKnown(c, holder, 2)

	holder.PowerOff()
	awaitReset(t, "the client", watch)
	awaitEndOfWaking(t, next)
	if s := next.Status(); s.Counters.ClientsWoken != 1 || rig.Warning(s, "wake-failed") != "" {
		t.Errorf("%d are counted as woken, with the warnings %v", s.Counters.ClientsWoken, s.Warnings)
	}
}
