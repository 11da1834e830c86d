package forwarding

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/internal/direct"
)

func TestLateAndReplayedReportsAreRefused(t *testing.T) {
	var p peer
	for i, test := range []struct {
		run, seq uint64
		want     bool
	}{{5, 2, true}, {5, 2, false}, {5, 1, false}, {5, 3, true}, {6, 1, true}, {5, 9, false}} {
		if got := p.take(Report{Run: test.run, Seq: test.seq}); got != test.want {
			t.Errorf("report %d: taken is %v", i, got)
		}
	}
	p.heard = time.Now().Add(-freshFor)
	if !p.take(Report{Run: 4, Seq: 1}) {
		t.Error("a node that restarts with its clock set back is never heard")
	}
}

func TestReportsAreCutToSize(t *testing.T) {
	var p peer
	long := strings.Repeat("x", 1<<16)
	endpoints := make([]Endpoint, 2*direct.MaxEndpoints)
	endpoints[0] = Endpoint{Failure: long, Counts: Counts{Open: -4}}
	p.take(Report{Run: 1, Seq: 1, Problem: long, Endpoints: endpoints})
	if r := p.report; len(r.Endpoints) != direct.MaxEndpoints || len(r.Problem)+len(r.Endpoints[0].Failure) > 2048 || r.Endpoints[0].Counts.Open != 0 {
		t.Errorf("%d endpoints, a problem of %d bytes, and %+v", len(r.Endpoints), len(r.Problem), r.Endpoints[0].Counts)
	}
}

func TestReplayedEvictionDoesNothing(t *testing.T) {
	o := outbox{run: 7, seq: 10}
	first := &Eviction{Run: 7, Seq: 9, Service: "api"}
	if !o.allows(first) || o.allows(first) {
		t.Error("an eviction should be carried out once")
	}
	if o.allows(&Eviction{Run: 6, Seq: 99, Service: "api"}) {
		t.Error("one for an earlier program is carried out")
	}
	if !o.allows(&Eviction{Run: 7, Seq: 9, Service: "web"}) || !o.allows(&Eviction{Run: 7, Seq: 11, Service: "api"}) {
		t.Error("one for another service, or after a newer report, is refused")
	}
}

func TestCountsGrowOnlyByWhatIsNew(t *testing.T) {
	address := netip.MustParseAddrPort("192.0.2.100:6443")
	var p peer
	for i, test := range []struct {
		run    uint64
		counts Counts
		want   balancer.Tally
	}{
		{1, Counts{Open: 2, Opened: 50, Sent: 500}, balancer.Tally{Open: 2}},
		{1, Counts{Open: 3, Opened: 51, Sent: 520}, balancer.Tally{Open: 3, Opened: 1, Sent: 20}},
		{2, Counts{Open: 3, Opened: 60, Sent: 600}, balancer.Tally{Open: 3}},
		{2, Counts{Open: 1, Opened: 1, Sent: 10}, balancer.Tally{Open: 1}},
	} {
		p.report = Report{Run: test.run, Endpoints: []Endpoint{{Address: address, Counts: test.counts}}}
		if got := p.uncounted(p.report.Endpoints[0]); got != test.want {
			t.Errorf("report %d: got %+v, want %+v", i, got, test.want)
		}
		p.counted = p.report
	}
}
