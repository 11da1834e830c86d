package e2e

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/internal/traffic"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func TestEventsAreTheWholeClustersAndOutliveIt(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{})
	first, second, third := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	third.RequireRefusal(1, "events.json", "events")
	c.StartWith(first)
	c.AwaitHealthy()
	first.MustCLI("handover", second.Name)
	third.MustCLI("reload")
	first.AwaitStatus("it has the other's event", func(s status.Status) bool {
		return slices.ContainsFunc(s.Events, func(e status.Event) bool {
			return e.Node == third.Name && e.Message == "reloaded the config: nothing changed"
		})
	})

	third.PowerOff()
	for _, node := range c.Others(third) {
		node.Daemon.AwaitOutput("member-missing")
	}
	once := func(node *rig.Node) {
		t.Helper()
		for _, phrases := range [][]string{{"reloaded"}, {"hand it over"}, {third.Name, "is missing"}, {third.APIAddress(), "is down"}} {
			if got := node.Events(phrases...); len(got) != 1 {
				t.Errorf("%s has %d events with %q: %v", node.Name, len(got), phrases, got)
			}
		}
	}
	before := first.Events()
	once(first)
	once(second)
	if !slices.IsSortedFunc(before, func(a, b status.Event) int { return a.Time.Compare(b.Time) }) {
		t.Errorf("not oldest first: %v", before)
	}

	t.Log("with every daemon down")
	second.Stop()
	first.Stop()
	once(first)
	lab.RequirePhrases(t, first.CLI("events").Stderr, "the daemon does not answer")
	lab.RequirePhrases(t, first.MustCLI("events", "--since", "1h"), "cpvip stopped on cp1", "started on cp3")
	lab.RequirePhrases(t, first.MustCLI("events", "--since", "1ns"), "no events")
	first.RequireRefusal(2, "more than zero", "events", "--since", "-1h")

	t.Log("a node that was off, or is new, learns what it has missed")
	first.Start()
	third.PowerOn()
	fresh := c.AddNode("cp4", 14)
	fresh.Start()
	c.AwaitSettled()
	for _, node := range []*rig.Node{third, fresh} {
		if got := node.Events("cp3", "is missing"); len(got) != 1 || len(node.Events("cpvip stopped on cp1")) != 1 {
			t.Errorf("%s has %v", node.Name, node.Events())
		}
	}
}

func TestTrafficHistoryOutlivesTheHolderAndARestart(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{})
	holder := c.AwaitHolder()
	c.OpenWatch(c.Client, c.Endpoint())
	hasTheWatch := func(node *rig.Node) {
		t.Helper()
		lab.Eventually(t, node.Name+" has the holder's traffic", func() bool {
			response, err := node.HTTPClient(nil).Get("http://127.0.0.1:7641/traffic")
			if err != nil {
				return false
			}
			defer response.Body.Close()
			var series []traffic.Series
			lab.Check(t, json.NewDecoder(response.Body).Decode(&series))
			return len(series) == 4 && slices.ContainsFunc(series[0].Points, func(p traffic.Point) bool { return p.Connections == 1 })
		})
	}
	kept, restarted := c.Others(holder)[0], c.Others(holder)[1]
	hasTheWatch(kept)
	holder.PowerOff()
	c.AwaitHolder(holder)
	kept.MustCLI("restart")
	restarted.Stop()
	restarted.Start()
	hasTheWatch(kept)
	hasTheWatch(restarted)
}
