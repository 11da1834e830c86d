package simulator

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/cpvip/cpvip/cluster/internal/election"
)

const routedHistories = 400

func routedHistory(seed uint64) History {
	h := Random(seed)
	h.Setup.Routing, h.Setup.Ask, h.Setup.ProbeHandling = election.AllRoute, election.AskByTCP, election.ProbeHandling{}
	if h.Setup.RouteLifetime = routeLifetime; seed%3 == 0 {
		h.Setup.Routing = election.HolderRoutes
	}
	return h
}

// play runs a history, and fails the test with its transcript if a rule is broken.
func play(t *testing.T, h History, more func(*World)) {
	t.Helper()
	var transcript []string
	w := New(h.Setup, h.Seed)
	w.Transcript = func(line string) { transcript = append(transcript, line) }
	if w.Play(h.Steps) == nil {
		more(w)
	}
	if err := w.checker.violation; err != nil {
		t.Fatalf("seed %d, %+v: %v\n%s", h.Seed, h.Setup, err, strings.Join(transcript, "\n"))
	}
}

func TestRoutedHistoriesEndWithOneHolderThatTheRoutersPrefer(t *testing.T) {
	for seed := range max(routedHistories, *histories/5) {
		play(t, routedHistory(*firstSeed+seed), (*World).checkRoutedRecovery)
	}
}

func TestNoFaultOfAStandbyTakesAClientFromTheHolder(t *testing.T) {
	verbs := []string{"detach", "detach", "attach", "unplug", "stop", "crash", "start", "power-off", "stall", "pause", "suspend", "fail-arp", "drain", "replay", "heal", "heal"}
	for seed := range uint64(routedHistories) {
		random := rand.New(rand.NewPCG(seed, 2))
		span := func() time.Duration { return time.Duration(random.IntN(50_000)) * 100 * time.Microsecond }
		h := routedHistory(seed)
		h.Setup.Routing, h.Setup.Nodes, h.Steps = election.AllRoute, 2+random.IntN(4), []Step{{Verb: "start"}, {Verb: "wait", Duration: 10 * time.Second}}
		for node := range h.Setup.Nodes {
			h.Steps = append(h.Steps, Step{Verb: "start", Node: node}, Step{Verb: "wait", Duration: 3 * time.Second})
		}
		play(t, h, func(w *World) {
			for range 20 {
				w.apply(Step{Verb: verbs[random.IntN(len(verbs))], Node: 1 + random.IntN(h.Setup.Nodes-1), Duration: span()})
				for end := w.now + span(); w.now < end && w.checker.violation == nil; w.run(20 * time.Millisecond) {
					if w.neighbor[0] != w.nodes[0] {
						w.violate("the routers have left the holder")
					}
				}
			}
		})
	}
}

func TestTheRoutersAlwaysLeadToTheVIPDuringPlannedMoves(t *testing.T) {
	for _, routing := range []election.Routing{election.AllRoute, election.HolderRoutes} {
		h := routedHistory(1)
		h.Setup.Routing, h.Setup.Nodes, h.Setup.FailoverTime = routing, 3, 500*time.Millisecond
		h.Steps = []Step{{Verb: "start"}, {Verb: "start", Node: 1}, {Verb: "start", Node: 2}, {Verb: "wait", Duration: 5 * time.Second}}
		play(t, h, func(w *World) {
			for _, move := range []struct {
				step Step
				to   int
			}{{Step{Verb: "handover", Other: 2}, 2}, {Step{Verb: "drain", Node: 2}, 0}, {Step{Verb: "stop"}, 1}} {
				w.apply(move.step)
				for end := w.now + 3*time.Second; w.now < end && w.checker.violation == nil; w.run(time.Millisecond) {
					if to := w.neighbor[0]; to == nil || !to.hasVIP() || to.index != move.step.Node && to.index != move.to {
						w.violate("the routers lead to neither the old holder nor the new one")
					}
				}
				if w.neighbor[0] != w.nodes[move.to] {
					w.violate("the routers have not moved")
				}
			}
		})
	}
}

// The holder may begin a handover before gossip says that the others have lost the router too.
func TestARouterThatReturnsForEveryNodeMovesNothing(t *testing.T) {
	for lag := 300 * time.Millisecond; lag < 400*time.Millisecond; lag += 10 * time.Millisecond {
		h := routedHistory(1)
		h.Setup.Nodes, h.Setup.FailoverTime = 3, 500*time.Millisecond
		h.Steps = []Step{
			{Verb: "start"}, {Verb: "start", Node: 1}, {Verb: "start", Node: 2}, {Verb: "wait", Duration: 10 * time.Second},
			{Verb: "fail-arp"}, {Verb: "wait", Duration: lag}, {Verb: "fail-arp", Node: 1}, {Verb: "fail-arp", Node: 2},
			{Verb: "wait", Duration: 300 * time.Millisecond}, {Verb: "heal"}, {Verb: "wait", Duration: 5 * time.Second},
		}
		play(t, h, func(w *World) {
			if !w.nodes[0].machine.State().Holding {
				w.violate("the VIP has moved")
			}
		})
	}
}
