package e2e

import (
	"errors"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// requestPace is gentle, since a probe does not wait for its last request: on a
// busy machine faster ones pile up and starve the stand-ins.
const requestPace = 250 * time.Millisecond

// loneBalancer runs cpvip on the first of three nodes only, for the tests in
// which no other member has a part. keys are added to the one service.
func loneBalancer(t lab.TB, keys string) (*rig.Cluster, *rig.Node) {
	t.Helper()
	c := rig.New(t, rig.Options{Extra: apiService(keys)})
	return c, startLoneBalancer(c)
}

func apiService(keys string) string { return "services: [{name: api, port: 6443, " + keys + "}]" }

// startLoneBalancer returns once every backend's first check is in.
func startLoneBalancer(c *rig.Cluster) *rig.Node {
	node := c.Nodes[0]
	node.Start()
	c.AwaitHolder()
	node.AwaitStatus("every backend has been checked", func(s status.Status) bool {
		return !slices.ContainsFunc(s.Services[0].Backends, func(b status.Backend) bool { return b.Reason == "not checked yet" })
	})
	return node
}

// awaitReach waits until requests reach exactly the named backends. None may
// fail meanwhile. A backend that has just returned gets one in twenty or so.
func awaitReach(t *testing.T, c *rig.Cluster, from *lab.Host, target string, names ...string) {
	t.Helper()
	var reached []string
	defer func() {
		if t.Failed() {
			t.Logf("requests from %s to %s reached %v, want %v", from, target, reached, names)
		}
	}()
	lab.Eventually(t, "requests reach the right backends", func() bool {
		reached = slices.Sorted(maps.Keys(c.Spread(from, target, 24)))
		return slices.Equal(reached, slices.Sorted(slices.Values(names)))
	})
}

// watchOnEach opens watches until each node serves one, and returns those by name.
func watchOnEach(t lab.TB, c *rig.Cluster) map[string]*rig.Watch {
	t.Helper()
	watches := map[string]*rig.Watch{}
	lab.Eventually(t, "each node serves a watch", func() bool {
		if w := c.OpenWatch(c.Client, c.Endpoint()); watches[w.Backend] == nil {
			watches[w.Backend] = w
		} else {
			w.Close()
		}
		return len(watches) == len(c.Nodes)
	})
	return watches
}

// requireDelivery proves that the watches on these nodes still carry data.
func requireDelivery(t *testing.T, watches map[string]*rig.Watch, nodes ...*rig.Node) {
	t.Helper()
	for _, node := range nodes {
		w := watches[node.Name]
		node.API.Emit("still here")
		lab.Eventually(t, "the watch on "+node.Name+" hears a line", func() bool { return len(w.Lines) > 0 || !w.Open() })
		if !w.Open() {
			t.Fatalf("the watch on %s has ended: %v", node.Name, w.Err())
		}
		<-w.Lines
	}
}

func awaitWatchReset(t lab.TB, w *rig.Watch) {
	t.Helper()
	lab.Eventually(t, "the watch on "+w.Backend+" ends", func() bool { return !w.Open() })
	if !errors.Is(w.Err(), syscall.ECONNRESET) {
		t.Errorf("the watch on %s ended with %v, want a reset", w.Backend, w.Err())
	}
}

func requireNoFailedRequest(t *testing.T, probe *rig.Probe) {
	t.Helper()
	probe.AwaitAnswer()
	if report := probe.Stop(); report.Failures > 0 {
		t.Errorf("%d requests failed, beside %d answered; the first: %v", report.Failures, report.Answers, report.FirstError)
	}
}

func namesOfNodes(nodes ...*rig.Node) []string {
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	return names
}
