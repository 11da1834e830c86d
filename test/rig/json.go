package rig

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/cpvip/cpvip/internal/status"
)

// JSON runs a command that has to succeed with -o json, and decodes what it printed.
func JSON[T any](n *Node, args ...string) (value T) {
	n.t.Helper()
	out := n.MustCLI(append(args, "-o", "json")...)
	if err := json.Unmarshal([]byte(out), &value); err != nil {
		n.t.Fatalf("cpvip %v on %s: %v\n%s", args, n.Name, err, out)
	}
	return value
}

// Events returns those of "cpvip events" that have all the phrases.
func (n *Node) Events(phrases ...string) []status.Event {
	n.t.Helper()
	return slices.DeleteFunc(JSON[[]status.Event](n, "events"), func(e status.Event) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(e.Message, phrase) })
	})
}

// RequireRefusal runs a command that has to fail with an exit code, and to name its cause.
func (n *Node) RequireRefusal(code int, phrase string, args ...string) {
	n.t.Helper()
	if result := n.CLI(args...); result.Code != code || !strings.Contains(result.Stderr, phrase) {
		n.t.Errorf("cpvip %v on %s exited with %d, want %d and %q:\n%s%s", args, n.Name, result.Code, code, phrase, result.Stdout, result.Stderr)
	}
}

// AwaitHealth waits until the node gives a verdict.
func (n *Node) AwaitHealth(want status.Health) status.Status {
	n.t.Helper()
	return n.AwaitStatus("the cluster is "+string(want), func(s status.Status) bool { return s.Health() == want })
}
