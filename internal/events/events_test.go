package events

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/internal/statedir"
)

var midnight = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func at(seconds float64, node, message string, topic Topic) Record {
	return Record{Time: midnight.Add(time.Duration(seconds * float64(time.Second))), Node: node, Message: message, Topic: topic}
}

func initial(r Record) Record {
	r.Initial = true
	return r
}

func TestOneThingIsOneEvent(t *testing.T) {
	missing, joined := Member("c", Missing), Member("c", Joined)
	down, ready := Backend("api", "x", "down"), Backend("api", "x", "ready")
	for name, c := range map[string]struct {
		records []Record
		want    string
	}{
		"a death, noticed in two ways on two nodes": {
			[]Record{at(0, "a", "host dead", missing), at(3, "b", "missing", missing), at(3.5, "a", "missing", missing)}, "a host dead [b]"},
		"a second death is a second event": {
			[]Record{at(0, "a", "missing", missing), at(5, "a", "joined", joined), at(9, "a", "missing", missing)}, "a missing []; a joined []; a missing []"},
		"a flap, seen by a node whose clock is 5 s ahead": {
			[]Record{
				at(0, "a", "down", down), at(1, "a", "up", ready), at(2, "a", "down", down),
				at(5, "b", "down", down), at(6, "b", "up", ready), at(7, "b", "down", down),
			}, "a down [b]; a up [b]; a down [b]"},
		"the node that acted has the word, even if its clock is late": {
			[]Record{at(0, "a", "b holds", Holder("b")), at(1, "b", "b took", Holder("b").ByThisNode())}, "b b took [a]"},
		"taking the VIP again after a power cut": {
			[]Record{at(0, "a", "took", Holder("a").ByThisNode()), initial(at(9, "a", "took", Holder("a").ByThisNode()))}, "a took []; a took []"},
		"a daemon that starts finds what was already so": {
			[]Record{at(0, "a", "up", ready), initial(at(900, "b", "up", ready)), initial(at(990, "c", "down", down))}, "a up []; c down []"},
		"a later failure is not hidden by one node's earlier view": {
			[]Record{at(0, "a", "down", down), at(900, "b", "down", down)}, "a down []; b down []"},
		"each node's reload is its own": {
			[]Record{at(0, "a", "reloaded", Topic{}), at(1, "b", "reloaded", Topic{}), at(2, "b", "reloaded", Topic{})}, "a reloaded []; b reloaded []; b reloaded []"},
	} {
		var store Store
		// They arrive in any order, and more than once.
		slices.Reverse(c.records)
		store.Add(slices.Repeat(c.records, 2)...)
		var got []string
		for _, e := range store.Events() {
			got = append(got, fmt.Sprint(e.Node, " ", e.Message, " ", e.AlsoSeenBy))
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

func TestTheFileStaysSmallAndFlappingDoesNotPushOutTheRest(t *testing.T) {
	var store Store
	store.Add(at(0, "a", "the one failover", Holder("a")))
	for i := range 6000 {
		store.Add(at(float64(1+i), "a", "backend is down", Backend("api", "x", "down")), at(float64(1+i), "b", fmt.Sprintf("reset %d clients", i), Topic{}))
	}
	store.Add(at(7000, strings.Repeat("<", 9999), strings.Repeat("\x00", 99999), Topic{}))
	dir := t.TempDir()
	file := statedir.Open(statedir.New(dir), store.Format())
	defer file.Close()
	if err := file.Sync(); err != nil {
		t.Fatal(err)
	}
	if info, _ := os.Stat(filepath.Join(dir, "events.json")); info.Size() > MaxBytes || info.Size() < MaxBytes/2 {
		t.Errorf("the file has %d bytes", info.Size())
	}
	var read Store
	if err := statedir.Read(dir, read.Format()); err != nil {
		t.Fatal(err)
	}
	if got := read.Records(); !slices.Equal(got, store.Records()) || got[0].Message != "the one failover" || got[len(got)-2].Message != "reset 5999 clients" {
		t.Errorf("read %d records of %d, the first %v", len(got), len(store.Records()), got[0])
	}
}

func TestTheRecorderTakesLinesWhateverTheLogLevel(t *testing.T) {
	var store Store
	logger := (&Recorder{Store: &store, Node: "a", Added: func() {}}).Tee(zap.NewNop())
	logger.Debug("noise")
	logger.Info("reset clients of api", zap.String("service", "api"), zap.Int("clients", 1))
	logger.Info("c joined", Member("c", Joined).Field())
	logger.Warn("c is missing", Member("c", Missing).Field())
	var got []string
	for _, r := range store.Records() {
		got = append(got, fmt.Sprint(r.Message, "/", r.State, "/", r.Initial))
	}
	if want := []string{"reset clients of api (clients 1)//false", "c joined/joined/true", "c is missing/missing/false"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
