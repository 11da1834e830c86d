package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func TestEveryChangeCanBeRepeated(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Extra: "services: [{port: 6443, backends: [192.0.2.11, 192.0.2.12, 192.0.2.77]}]"})
	node := c.Nodes[0]
	c.StartWith(node)
	twice := func(commands ...string) {
		t.Helper()
		for _, command := range commands {
			for range 2 {
				node.MustCLI(strings.Fields(command)...)
			}
		}
	}
	twice("undrain", "handover cp2", "drain --timeout 0", "undrain", "reload", "restart", "drain 192.0.2.77 --timeout 0")
	node.WriteConfig(strings.Replace(c.Config, ", 192.0.2.77", "", 1))
	twice("reload", "forget 192.0.2.77", "undrain 192.0.2.77")
	node.RequireRefusal(1, "neither a member nor a backend", "undrain", "192.0.2.78")
	node.Stop()
	twice("cleanup", "cleanup --force")
}

func TestReloadTellsAScriptWhatHappened(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 1})
	node := c.Nodes[0]
	config := node.MustCLI("init", "--vip", "192.0.2.100", "--secret-file", "/etc/cpvip/a: #secret")
	if again := node.MustCLI("init", "--vip", "192.0.2.100", "--secret-file", "/etc/cpvip/a: #secret"); again != config {
		t.Errorf("init prints %q, and then %q", config, again)
	}
	node.WriteFile("/etc/cpvip/a: #secret", rig.Secret)
	node.WriteConfig(config)
	node.Start()
	for _, step := range [][2]string{
		{"", "0 reloaded [] []"},
		{"log: debug\nfailoverTime: 1s", "0 reloaded [failoverTime log.level] []"},
		{"gossipPort: 7000\nsteering: nftables", "2 needs-restart [] [steering gossipPort]"},
		{"gossipPort: 7000\ncolour: red", "2 refused [] []"},
	} {
		node.WriteConfig(config + step[0])
		result := node.CLI("reload", "-o", "json")
		var printed map[string]any
		lab.Check(t, json.Unmarshal([]byte(result.Stdout), &printed))
		if got := fmt.Sprint(result.Code, " ", printed["result"], " ", printed["changed"], " ", printed["needsRestart"]); got != step[1] || (printed["error"] != nil) != (result.Code != 0) {
			t.Errorf("with %q: exit code %d and %s, want %s", step[0], result.Code, result.Stdout, step[1])
		}
	}
	for flags, phrase := range map[string]string{
		"--preset worker": "--follow is missing", "--follow cp1 --vip 192.0.2.100": "add --preset worker", "--preset worker --follow cp1 --vip 192.0.2.100": "give only --follow",
		"--preset worker --follow cp1:6443": "the apiserver's port", "--vip 192.0.2.100 --secret-file=": "is empty", "--vip 192.0.2.100 --secret-file ~/s": "not expanded",
	} {
		node.RequireRefusal(2, phrase, strings.Fields("init "+flags)...)
	}
}
