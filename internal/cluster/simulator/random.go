package simulator

import (
	"math/rand/v2"
	"time"
)

// faultVerbs repeats the verbs that should come up more often.
var faultVerbs = []string{
	"start", "start", "start", "stop", "crash", "stall", "stall", "handover", "handover",
	"die", "pause", "suspend", "unplug", "delete", "refuse", "muzzle", "drain",
	"cut", "mute", "deafen", "isolate", "gag", "split", "garble", "lose", "replay", "heal", "heal", "heal",
}

// Random returns the history that a seed stands for.
func Random(seed uint64) History {
	random := rand.New(rand.NewPCG(seed, 1))
	pick := func(choices ...int) int { return choices[random.IntN(len(choices))] }
	// Spans are spread over every scale, since races live in the short ones.
	span := func() time.Duration {
		return time.Duration(random.IntN(pick(2, 100, 600, 2000, 6000)*10)) * 100 * time.Microsecond
	}
	h := History{Seed: seed, Setup: Setup{Nodes: pick(1, 2, 2, 3, 3, 3, 4, 5, 6, 7), VIPs: pick(1, 1, 1, 2, 3), Idle: random.IntN(4) == 0}}
	h.Setup.FailoverTime = time.Duration(pick(100, 500, 500, 500, 500, 2000)) * time.Millisecond
	h.Setup.AskByTCP = random.IntN(6) == 0

	for _, node := range random.Perm(h.Setup.Nodes) {
		h.Steps = append(h.Steps, Step{Verb: "start", Node: node}, Step{Verb: "wait", Span: span() / 8})
	}
	for range 1 + random.IntN(14) {
		// Early nodes are likelier to hold the VIP, so they get more of the faults.
		node := min(random.IntN(h.Setup.Nodes), random.IntN(h.Setup.Nodes))
		h.Steps = append(h.Steps, Step{Verb: "wait", Span: span()}, Step{
			Verb: faultVerbs[random.IntN(len(faultVerbs))], Node: node, Other: random.IntN(h.Setup.Nodes),
			Span: span(), Percent: pick(5, 20, 50),
		})
	}
	h.Steps = append(h.Steps, Step{Verb: "wait", Span: span()})
	return h
}

// Check plays a history and the recovery from it, and returns the first rule broken.
func (h History) Check(transcript func(line string)) error {
	world := New(h.Setup, h.Seed)
	world.Transcript = transcript
	if err := world.Play(h.Steps); err != nil {
		return err
	}
	return world.Recover()
}
