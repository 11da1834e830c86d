package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func TestNotifyFollowsTheVIP(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 2, Extra: `notify: [/bin/sh, -c, 'echo $CPVIP_EVENT $CPVIP_VIPS $CPVIP_NODE_NAME $CPVIP_INTERFACE >>/run/moves']`})
	first, second := c.Nodes[0], c.Nodes[1]
	await := func(node *rig.Node, events ...string) {
		t.Helper()
		want, got := "", ""
		for _, event := range events {
			want += event + " 192.0.2.100 " + node.Name + " eth0\n"
		}
		lab.Eventually(t, node.Name+" has run "+want, func() bool {
			content, _ := os.ReadFile(node.Path("/run/moves"))
			got = string(content)
			return len(got) >= len(want)
		})
		if got != want {
			t.Fatalf("%s has run:\n%swant:\n%s", node.Name, got, want)
		}
	}
	c.StartWith(first)
	await(first, "take")
	await(second)
	first.MustCLI("restart")
	first.MustCLI("handover")
	await(first, "take", "release")
	await(second, "take")
	second.Stop()
	await(second, "take", "release")
	await(first, "take", "release", "take")

	t.Log("a daemon that died as the holder owes a release")
	second.Start()
	c.AwaitSettled()
	lab.Eventually(t, "that is saved", func() bool {
		saved, _ := os.ReadFile(first.Path("/var/lib/cpvip/notify.json"))
		return strings.Contains(string(saved), "true")
	})
	first.PowerOff()
	await(second, "take", "release", "take")
	first.PowerOn()
	await(first, "take", "release", "take", "release")
}

func TestAHangingNotifyDelaysNothingAndShows(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Nodes: 2, Extra: "notify: [/bin/sh, -c, 'sleep 600', a-token]\nnotifyTimeout: 1h"})
	holder := c.AwaitHolder()
	for range 3 {
		holder.MustCLI("handover")
		c.AwaitServing()
	}
	holder.RequireRefusal(1, "notify command is still running", "restart")
	for _, node := range c.Nodes {
		node.Stop()
	}

	holder.WriteConfig(strings.Replace(c.Config, "1h", "100ms", 1))
	holder.Start()
	if warning := holder.AwaitWarning("notify-failed"); !strings.Contains(warning, "notifyTimeout") || strings.Contains(warning, "a-token") {
		t.Errorf("the warning is %q", warning)
	}
	holder.WriteConfig(strings.Replace(c.Config, "/bin/sh", "/no/sh", 1))
	holder.MustCLI("reload")
	holder.AwaitStatus("it says that the program is missing", func(s status.Status) bool {
		return strings.Contains(rig.Warning(s, "notify-failed"), "cannot run /no/sh")
	})
}
