package metrics_test

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/cpvip/cpvip/metrics"
)

// full returns a collector whose snapshot yields every family, with text in every label.
func full(text string) prometheus.Collector {
	reasons := map[string]uint64{text: 1}
	return metrics.NewCollector(func() metrics.Snapshot {
		return metrics.Snapshot{
			Version: text, VIPs: []string{text}, Steering: text, ConfigHash: text, ConfigLoaded: time.Now(),
			GossipDropped: reasons, NeighborDropped: reasons, Warnings: map[string]int{text: 1},
			Route: "preferred", RouteInUse: new(true), Sessions: []metrics.Session{{Router: text, BFDUp: new(true), InUse: new(true)}},
			Services: []metrics.Service{{Name: text, MaxConnections: 9, Refused: reasons, Backends: []metrics.Backend{
				{Address: text, State: "ready", CertificateStart: time.Now(), CertificateExpiry: time.Now()},
			}}},
		}
	})
}

func TestEveryFamilyIsDescribedAndFollowsTheConventions(t *testing.T) {
	for _, text := range []string{"plain", "a\"b\\c\n} 1", "not \xff UTF-8"} {
		problems, err := testutil.CollectAndLint(full(text))
		if err != nil || len(problems) > 0 {
			t.Errorf("with labels %q: %v %v", text, err, problems)
		}
	}
}

func TestWhatIsUnknownIsLeftOutRatherThanZero(t *testing.T) {
	bare := metrics.NewCollector(func() metrics.Snapshot {
		return metrics.Snapshot{Sessions: []metrics.Session{{Router: "r"}}, Services: []metrics.Service{{Name: "api", Backends: []metrics.Backend{{Address: "a"}}}}}
	})
	for _, name := range []string{
		"cpvip_vip_info", "cpvip_service_connection_limit", "cpvip_backend_certificate_start_timestamp_seconds",
		"cpvip_backend_certificate_expiry_timestamp_seconds", "cpvip_config_last_reload_success_timestamp_seconds",
		"cpvip_route_in_use", "cpvip_bgp_route_in_use", "cpvip_bfd_session_up",
	} {
		if testutil.CollectAndCount(bare, name) != 0 || testutil.CollectAndCount(full("x"), name) != 1 {
			t.Errorf("%s should have a series only when it is known", name)
		}
	}
}

func TestAServiceWithoutBackendsReportsNoneServing(t *testing.T) {
	collector := metrics.NewCollector(func() metrics.Snapshot { return metrics.Snapshot{Services: []metrics.Service{{Name: "api"}}} })
	const want = `# HELP cpvip_service_serving_backends Backends that are ready or unverified.
# TYPE cpvip_service_serving_backends gauge
cpvip_service_serving_backends{service="api"} 0
`
	if err := testutil.CollectAndCompare(collector, strings.NewReader(want), "cpvip_service_serving_backends"); err != nil {
		t.Error(err)
	}
}
