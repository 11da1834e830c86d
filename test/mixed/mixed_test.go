//go:build programs

// Package mixed runs this code beside the last release, as during an upgrade.
package mixed

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// rest is longer than cpvip takes to find a holder unreachable and replace it.
const rest = 6 * time.Second

func TestMain(m *testing.M) {
	rig.FetchLastRelease()
	rig.Main(m)
}

func TestClusterOfTwoReleases(t *testing.T) {
	// The VIP starts on the first node, and the second is next in line.
	for name, old := range map[string][]bool{
		"old holder, new standby":  {true, false},
		"new holder, old standby":  {false, true},
		"old holder, new standbys": {true, false, false},
		"new holder, mixed peers":  {false, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := rig.New(t, rig.Options{Nodes: len(old)})
			for i, node := range c.Nodes {
				if old[i] {
					node.UseLastRelease()
				}
			}
			first, second := c.Nodes[0], c.Nodes[1]
			moves := c.ForbidTwoHolders()
			c.StartWith(first)
			for i, node := range c.Nodes {
				if lacksHealth := node.Verdict().Health == ""; lacksHealth != old[i] {
					t.Fatalf("%s runs the wrong release", node)
				}
			}
			requireRest(t, c, first)

			first.MustCLI("handover")
			requireRest(t, c, second)
			second.Stop()
			requireServedBy(t, c, first)
			second.Start()
			c.AwaitSettled()
			// It is next in line only once the others have heard that it has a backend.
			for _, node := range c.Nodes {
				node.MustCLI("wait", "--for", "healthy", "--timeout", lab.Patience.String())
			}

			watch := c.OpenWatch(c.Client, c.Endpoint())
			second.AwaitStatus("it knows of the client", func(s status.Status) bool { return s.ClientsToWake == 1 })
			first.PowerOff()
			requireServedBy(t, c, second)
			lab.Eventually(t, "the idle client is told to reconnect", func() bool { return !watch.Open() })
			if moves.Stop(); moves.Moves() != 3 {
				t.Errorf("the VIP moved %d times, want 3", moves.Moves())
			}
		})
	}
}

func requireServedBy(t *testing.T, c *rig.Cluster, holder *rig.Node) {
	t.Helper()
	c.AwaitHolder(c.Others(holder)...)
	c.AwaitServing()
}

// requireRest requires that a cluster with no clients stays healthy and still, and leaves the apiservers' logs empty.
func requireRest(t *testing.T, c *rig.Cluster, holder *rig.Node) {
	t.Helper()
	c.AwaitHolder(c.Others(holder)...)
	c.AwaitSettled()
	lab.Consistently(t, rest, holder.Name+" alone has the VIP", func() bool { return slices.Equal(c.Holders(), []*rig.Node{holder}) })
	for _, node := range c.Nodes {
		node.MustCLI("wait", "--for", "healthy", "--timeout", lab.Patience.String())
		s := node.Status()
		if len(s.Warnings) > 0 || slices.ContainsFunc(s.Members, func(m status.Member) bool { return m.ConfigHash != s.Config.Hash }) {
			t.Errorf("%s warns of %v, and has these members: %+v", node, s.Warnings, s.Members)
		}
		if log := node.API.ErrorLog(); log != "" {
			t.Errorf("the apiserver on %s logged:\n%s", node, log)
		}
	}
	lab.Eventually(t, "every apiserver is reached", func() bool { return len(c.Spread(c.Client, c.Endpoint(), 12)) == len(c.Nodes) })
}

func TestRestartSaysWhenEitherProgramIsTooOld(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 1})
	node, link := c.Nodes[0], filepath.Join(lab.TempDir(t), "cpvip")
	node.UseLastRelease()
	old := node.Program
	node.Start()
	node.Program = ""
	lab.RequirePhrases(t, node.CLI("restart").Stderr, "the running daemon is too old")
	node.Stop()

	lab.Check(t, os.Symlink(rig.Binary(t), link))
	node.Program = link
	node.Start()
	node.Program = ""
	lab.Check(t, errors.Join(os.Remove(link), os.Symlink(old, link)))
	lab.RequirePhrases(t, node.CLI("restart").Stderr, "is still serving", "is too old to take over")
	c.AwaitServing()
}
