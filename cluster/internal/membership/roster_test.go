package membership

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/gossip"
)

// play runs a story on one observer's roster, and returns the nodes that are missing at its end.
// Its words are +N for a join, -N for a death that has been noticed, and a duration for a pause.
func play(t *testing.T, story string) (missing string) {
	r, alive, now := roster{}, map[netip.Addr]bool{}, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for word := range strings.FieldsSeq(story) {
		now = now.Add(time.Second)
		if word[0] == '+' || word[0] == '-' {
			name, number, moved := strings.Cut(word[1:], "@")
			host := netip.MustParseAddr("192.0.2." + map[bool]string{true: number, false: name}[moved])
			if alive[host] = word[0] == '+'; alive[host] {
				r.join(host, gossip.Meta{Name: name}, now)
			}
			r.see(host, now, 0)
		} else {
			pause, err := time.ParseDuration(word)
			if err != nil {
				t.Fatal(err)
			}
			now = now.Add(pause)
		}
		absent := func() []gossip.MemberRecord {
			return slices.DeleteFunc(r.records(), func(m gossip.MemberRecord) bool { return alive[m.Host] || !isExpected(m, now, DefaultForgetAfter) })
		}
		r.replaceMissing(slices.DeleteFunc(r.records(), func(m gossip.MemberRecord) bool { return !alive[m.Host] }), absent(), now)
		missing = ""
		for _, m := range absent() {
			missing += m.Name
		}
	}
	return missing
}

func TestADeadMemberIsMissingUntilItIsReplaced(t *testing.T) {
	for story, want := range map[string]string{
		"+1 +2 +3 -1":              "1",
		"+1 +2 +3 -1 23h":          "1",
		"+1 +2 +3 -1 25h":          "",
		"+1 +2 +3 -1 -2":           "12",
		"+1 +2 -1":                 "1",
		"+1 +2 +3 +4 +5 -1":        "1",
		"+1 +2 +3 +4 +5 -1 -2":     "12",
		"+1 +2 +3 +4 7h -1":        "1",
		"+1 +2 +3 -1 +1":           "",
		"+1 +2 +3 -1 -2 +2":        "1",
		"+1 +2 +3 -1 3h +4":        "",
		"+1 +2 +3 -1 -2 +4":        "2",
		"+1 +2 +3 -1 -2 +4@1":      "2",
		"+1 +2 1h +2@9 -2":         "",
		"+1 +2 +3 48h +4 10m -4":   "4",
		"+1 48h +2 10m -1":         "",
		"+1 +2 +3 48h +4 9m -1 -2": "2",
		// Rollouts: adding first, deleting first, and faster than deaths are noticed.
		"+1 +2 +3 48h +4 9m -1 +5 9m -2 +6 9m -3":          "",
		"+1 +2 +3 48h +4 9m -1 +5 9m -2 +6 9m -3 -4":       "4",
		"+1 +2 +3 48h -1 9m +4 -2 9m +5 -3 9m +6":          "",
		"+1 +2 +3 48h +4 9m -4 +5 9m -1 +6 9m -2 +7 9m -3": "",
		"+1 +2 +3 48h +4 9h -1 +5 9m -2 +6 2h -3":          "",
		"+1 +2 +3 +4 +5 +6 -1 -2 -3":                       "",
		"+1 +2 +3 +4 +5 -1 +6 -2 -3":                       "",
		"+1 +2 +3 +4 +5 48h +6 -1 +7 -2 -3":                "3",
	} {
		if got := play(t, story); got != want {
			t.Errorf("%s: missing %q, want %q", story, got, want)
		}
	}
}

func TestRostersAgreeWhateverTheOrderOfMerging(t *testing.T) {
	host, now := netip.MustParseAddr("192.0.2.1"), time.Now()
	stale, knowing := roster{}, roster{}
	stale.join(host, gossip.Meta{Name: "a"}, now.Add(time.Hour)) // its clock is wrong
	knowing.merge(stale.records())
	knowing.depart(host, gossip.Forgotten, now)
	old := stale.records()
	stale.merge(knowing.records())
	knowing.merge(append(old, gossip.MemberRecord{Version: 1}, gossip.MemberRecord{Host: host, Version: 1 << 62}))
	if !slices.Equal(stale.records(), knowing.records()) || knowing[host].Departure != gossip.Forgotten {
		t.Errorf("one has %v, the other %v", stale, knowing)
	}
}

func TestAWrongClockDoesNotSpread(t *testing.T) {
	host, now := netip.MustParseAddr("192.0.2.1"), time.Now()
	for _, wrong := range []time.Duration{-50 * 365 * 24 * time.Hour, 3 * time.Hour} {
		right, other := roster{}, roster{}
		right.join(host, gossip.Meta{}, now.Add(-time.Hour))
		other.join(host, gossip.Meta{}, now.Add(wrong-time.Minute))
		right.merge(shifted(other.records(), -wrong, now))
		if got := right[host]; got.Joined != now.Add(-time.Hour).UnixMilli() || got.Seen != now.Add(-time.Minute).UnixMilli() {
			t.Errorf("with a clock off by %v: %+v", wrong, got)
		}
	}
}

func TestTheRosterIsBounded(t *testing.T) {
	r, now := roster{}, time.Now()
	for i := range 250 {
		r.join(netip.MustParseAddr(fmt.Sprint("192.0.2.", 1+i)), gossip.Meta{}, now.Add(time.Duration(i)*time.Second))
	}
	if r.prune(now, time.Hour); len(r) != gossip.RosterLimit || !r[netip.MustParseAddr("192.0.2.250")].Valid() {
		t.Errorf("%d records are left", len(r))
	}
	if r.prune(now.Add(departureMemory+2*time.Hour), time.Hour); len(r) != 0 {
		t.Errorf("%d records are left after a week", len(r))
	}
}

func TestABackendIsKeptWhileItPassesAndNoLonger(t *testing.T) {
	host := netip.MustParseAddr("192.0.2.1")
	table := memberTable{roster: roster{}}
	table.roster.join(host, gossip.Meta{Name: "a"}, time.Now().Add(-backendMemory-time.Minute))
	if !table.Former()[0].Lapsed {
		t.Error("an address is still trusted long after the last sign of its node")
	}
	if table.NoteServing([]netip.Addr{host}); table.Former()[0].Lapsed {
		t.Error("a backend that passes its checks has lapsed")
	}
}
