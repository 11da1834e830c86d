//go:build programs

package monitoring

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/racks"
	"github.com/cpvip/cpvip/test/rig"
)

// dashboardQueries returns each panel's queries, with Grafana's variables filled in.
func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Query string }
		}
	}
	filled := strings.NewReplacer("$job", "cpvip", "$instance", ".+", "$__rate_interval", "1m").
		Replace(readSource(t, "deploy/grafana/dashboard.json"))
	lab.Check(t, json.Unmarshal([]byte(filled), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	for _, variable := range dashboard.Templating.List {
		if match := regexp.MustCompile(`^label_values\((.*), \w+\)$`).FindStringSubmatch(variable.Query); match != nil {
			queries = append(queries, match[1])
		}
	}
	return queries
}

var (
	// notMetrics matches the parts of a query that are words but not metric names.
	notMetrics = regexp.MustCompile(`\{[^}]*\}|\[[^]]*\]|\b(by|on|without|group_left) *\([^)]*\)|\b(sum|min|max|count|and|or|unless)\b|\w+\(`)
	word       = regexp.MustCompile(`[a-zA-Z_]\w*`)
)

func TestQueriesAreValidAndNameOnlyMetricsThatExist(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{})
	p := startPrometheus(t, c, readSource(t, scrapeExample))
	c.AwaitServing()
	provokeRareSeries(t, c)

	panels := dashboardQueries(t)
	for _, query := range panels {
		p.await(query)
	}
	queries, routed := panels, routedMetrics(t)
	for _, a := range alerts(t) {
		queries = append(queries, a.Expr)
	}
	for _, query := range queries {
		if _, err := p.query(query); err != nil {
			t.Error(err)
		}
		names := word.FindAllString(notMetrics.ReplaceAllString(query, " "), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", query)
		}
		for _, name := range names {
			if !strings.Contains(routed, "\n"+name) {
				p.await(name)
			}
		}
	}

	code, exposed := get(t, c.Client.HTTPClient(nil), "http://"+c.AwaitHolder().IP.String()+":7641/metrics")
	if code != http.StatusOK {
		t.Fatal(exposed)
	}
	promtool(t, exposed, "check", "metrics")
	promtool(t, routed, "check", "metrics")
	manual := readSource(t, "docs/monitoring.md")
	for _, match := range regexp.MustCompile(`# TYPE (cpvip_\w+)`).FindAllStringSubmatch(exposed+routed, -1) {
		if !strings.Contains(manual, "`"+match[1]+"`") {
			t.Errorf("docs/monitoring.md lacks %s", match[1])
		}
	}
}

// routedMetrics returns the lines that only the holder on a routed network has.
func routedMetrics(t *testing.T) string {
	t.Helper()
	node := racks.Start(t, racks.Options{Nodes: 1, Routers: []racks.Program{racks.BIRD}, BFD: true}).Nodes[0]
	node.AwaitStatus("the route is in use", func(s status.Status) bool { return s.Routing.Forwarded != nil })
	_, exposed := get(t, node.HTTPClient(nil), "http://127.0.0.1:7641/metrics")
	return strings.Join(regexp.MustCompile(`(?m)^(# \w+ )?cpvip_(route|bgp|bfd)_.*\n`).FindAllString(exposed, -1), "")
}

// provokeRareSeries brings about a warning and a dropped packet, whose series
// are absent until then.
func provokeRareSeries(t *testing.T, c *rig.Cluster) {
	t.Helper()
	c.Nodes[2].API.Reissue(c.CA, 24*time.Hour)
	c.Nodes[2].API.Kill()
	c.Nodes[2].API.Start()
	conn, err := c.Client.Dial("udp", c.Nodes[0].IP.String()+":7640")
	lab.Check(t, err)
	defer conn.Close()
	if _, err := io.WriteString(conn, "this is not gossip"); err != nil {
		t.Fatal(err)
	}
}

func TestScrapingWithTLSAndAPassword(t *testing.T) {
	t.Parallel()
	// The bcrypt hash is of "swordfish".
	const web = `tls_server_config: {cert_file: tls.crt, key_file: tls.key}
basic_auth_users: {prometheus: "$2b$04$abcdefghijklmnopqrstuugIEnm3ZbWF6xb2GcoE3L1CoGJFMKtu."}
`
	c := rig.New(t, rig.Options{Extra: "http: {webConfigFile: /etc/cpvip/web.yaml}"})
	for _, node := range c.Nodes {
		certificate := c.CA.Server(time.Hour, node.IP.String())
		node.WriteFile("/etc/cpvip/tls.crt", certificate.CertPEM)
		node.WriteFile("/etc/cpvip/tls.key", certificate.KeyPEM)
		node.WriteFile("/etc/cpvip/web.yaml", web)
	}
	c.Start()
	c.Client.WriteFile("/etc/prometheus/cpvip-ca.crt", c.CA.PEM)
	c.Client.WriteFile("/etc/prometheus/cpvip-password", "swordfish")
	uncommented := regexp.MustCompile(`# (scheme|tls_config|basic_auth):`).ReplaceAllString(readSource(t, scrapeExample), "$1:")
	startPrometheus(t, c, uncommented)

	stranger := c.Client.HTTPClient(c.CA.TLSConfig())
	for path, want := range map[string]int{"/metrics": http.StatusUnauthorized, "/livez": http.StatusOK} {
		if code, _ := get(t, stranger, "https://"+c.Nodes[0].IP.String()+":7641"+path); code != want {
			t.Errorf("%s without the password gives %d, want %d", path, code, want)
		}
	}
}

func get(t lab.TB, client *http.Client, url string) (code int, body string) {
	t.Helper()
	response, err := client.Get(url)
	if err != nil {
		t.Fatalf("%v", err)
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return response.StatusCode, string(content)
}
