//go:build programs

package admin_test

import (
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/admin/admintest"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/internal/traffic"
	"github.com/cpvip/cpvip/test/browser"
	"github.com/cpvip/cpvip/test/lab"
)

var screenshots = flag.String("screenshots", "", "a `directory` to save pictures of the page in")

const (
	pageText    = "document.body.innerText"
	verdictText = "document.querySelector('#verdict').textContent"
)

func TestPageInChromium(t *testing.T) {
	daemon := admintest.NewDaemon()
	address, stopDaemon := admintest.ServeHTTP(t, daemon, "")
	tab := browser.Open(t, (*exec.Cmd).Start)
	shows := func(phrases ...string) {
		t.Helper()
		for _, phrase := range phrases {
			tab.Await(fmt.Sprintf("%s.includes(%q)", pageText, phrase))
		}
	}
	// fitsEverywhere checks both schemes, on a desk and on a phone.
	fitsEverywhere := func(name string) {
		t.Helper()
		backgrounds := map[string]bool{}
		for width, scheme := range map[int]string{1100: "light", 360: "dark"} {
			tab.Emulate(width, 700, scheme)
			tab.Await(fmt.Sprintf("innerWidth == %d && document.documentElement.scrollWidth <= innerWidth", width))
			backgrounds[tab.Text("getComputedStyle(document.body).backgroundColor")] = true
			if *screenshots != "" {
				tab.Screenshot(filepath.Join(*screenshots, name+"-"+scheme+".png"))
			}
		}
		if len(backgrounds) != 2 {
			t.Errorf("light and dark look alike: %v", backgrounds)
		}
	}

	hour := traffic.Series{Service: "api"}
	for i := range 360 {
		ago := time.Duration(360-i) * traffic.Interval
		hour.Points = append(hour.Points, traffic.Point{Time: time.Now().Add(-ago).UnixMilli(), Rate: uint64(1000 + i%90*100), Connections: 6 + i/40})
	}
	daemon.ReportTraffic([]traffic.Series{hour})
	tab.Visit("http://" + address)
	shows("Healthy", "192.0.2.100", "Held by cp1 for 5 min", "cp3 stopped answering", "192.0.2.13:6443", "3 of 3 serving")

	t.Log("the plots show the last hour on opening, and the event of five minutes ago is in its place")
	tab.Await("[...document.querySelectorAll('.gauge polyline')].filter((line) => line.points.length > 350 && line.points[0].x < 1).length == 3")
	tab.Await("[...document.querySelectorAll('.mark')].filter((mark) => Math.abs(mark.x1.baseVal.value - 100 * 55 / 60) < 1).length == 3")

	t.Log("it follows the daemon without a reload, and plots the traffic")
	s := admintest.Cluster(time.Now())
	s.Members[2].State = status.MemberMissing
	s.Services[0].Backends[0].BytesReceived += 1 << 20
	s.Services[0].Backends[2].State, s.Services[0].Backends[2].Reason = status.BackendUnready, "/readyz answered 500: etcd failed"
	s.Warnings = []status.Warning{{Code: "member-missing", Message: "cp3 is not heard: start cpvip there, or remove it from peers"}}
	daemon.Report(s)
	shows("Degraded", "etcd failed", "member-missing", "2 of 3 serving")
	tab.Await("[...document.querySelector('.spark polyline').points].some((point) => point.y < 5)")
	fitsEverywhere("degraded")

	t.Log("markup from a peer or a backend stays text")
	const markup = `<img src=x onerror="window.injected=1"></td><script>window.injected=1</script><b>bold</b>&amp;`
	daemon.Report(admintest.WithText(s, markup))
	tab.Await(verdictText + " == 'Down'")
	for _, selector := range []string{".members td strong", ".service .reason", ".holder strong", ".events li span", ".events li strong", ".notice code"} {
		if got := tab.Text(fmt.Sprintf("document.querySelector(%q).textContent", selector)); got != markup {
			t.Errorf("%s shows %q", selector, got)
		}
	}
	if got := tab.Text("[window.injected, document.querySelectorAll('main :is(img, script, b)').length]"); got != ",0" {
		t.Errorf("the markup took effect: %s", got)
	}
	fitsEverywhere("markup")

	t.Log("a plain balancer has no holder to miss")
	daemon.Report(status.Status{Node: "worker", Role: status.RoleNone, Services: admintest.Cluster(time.Now()).Services})
	shows("plain balancer", "Healthy")
	if outside := tab.Text("performance.getEntriesByType('resource').map((r) => r.name).filter((url) => !url.startsWith(origin))"); outside != "" {
		t.Errorf("the page loads %s", outside)
	}
	if len(tab.Complaints) > 0 {
		t.Errorf("the browser complains: %s", tab.Complaints)
	}
	if got := tab.Text("(() => { try { document.body.innerHTML = '<b>' } catch (e) { return e.name } })()"); got != "TypeError" {
		t.Error("the content security policy lets a script write markup")
	}

	t.Log("stale facts are marked as such")
	stopDaemon()
	shows("No answer", "The data below is from")
}

func TestMetricsPassPromtool(t *testing.T) {
	address, _ := admintest.ServeHTTP(t, admintest.NewDaemon(), "")
	resp, err := plainClient.Get("http://" + address + "/metrics")
	lab.Check(t, err)
	defer resp.Body.Close()
	promtool := exec.Command("promtool", "check", "metrics")
	promtool.Stdin = resp.Body
	if out, err := promtool.CombinedOutput(); err != nil {
		t.Errorf("promtool (apt-get install prometheus): %v\n%s", err, out)
	}
}
