package follow

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cpvip/cpvip/internal/config"
)

func listing(backends ...string) string {
	for i, host := range backends {
		if !strings.HasPrefix(host, "{") {
			backends[i] = fmt.Sprintf(`{"host":%q,"port":6443,"weight":1}`, host)
		}
	}
	return `{"nodes":[],"services":[{"name":"other","port":"443","backends":[` + strings.Join(backends, ",") + `]}]}`
}

func hosts(backends []Backend) string {
	var all []string
	for _, b := range backends {
		all = append(all, b.Host.String())
	}
	return strings.Join(all, " ")
}

func TestOnlyAGoodAnswerReplacesTheList(t *testing.T) {
	var answer atomic.Value
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, answer.Load().(string)) }))
	defer node.Close()
	f := New(func() {})
	f.Configure(config.Service{Name: "api", BackendPort: 6443, Follow: []string{node.Listener.Addr().String()}})
	ask := func(body string) bool {
		answer.Store(body)
		_, answered := f.poll(t.Context())
		return answered
	}
	serves := func(host string) func(Backend) bool { return func(b Backend) bool { return b.Host.String() == host } }
	if !ask(listing("192.0.2.1", "192.0.2.2")) || f.Proven() || !f.Confirm(serves("192.0.2.1")) {
		t.Fatalf("the first answer: %+v", f.Contact())
	}

	many := make([]string, config.MaxBackends+1)
	for i := range many {
		many[i] = fmt.Sprintf("10.0.%d.%d", i/200, 1+i%200)
	}
	for _, bad := range []string{
		"", "null", "{}", "<html>\x1b[2J", listing(), listing(many...), listing("192.0.2.3") + strings.Repeat(" ", maxAnswerBytes) + "]",
		listing("192.0.2.3", "0.0.0.0"), listing("224.0.0.1"), listing("255.255.255.255"), listing("169.254.1.1"), listing("fe80::1%eth0"), listing("example.com"), listing(""),
		listing(`{"host":"192.0.2.3","port":6443,"weight":0}`), listing(`{"host":"192.0.2.3","port":6443,"weight":9999}`), listing(`{"host":"192.0.2.3","port":80,"weight":1}`),
		strings.Replace(listing("192.0.2.3"), `"nodes":[]`, `"nodes":["0.0.0.0"]`, 1),
	} {
		if ask(bad) || hosts(f.Backends()) != "192.0.2.1 192.0.2.2" || f.Contact().Failure == "" {
			t.Errorf("after %.80q: %q, %+v", bad, hosts(f.Backends()), f.Contact())
		}
	}

	t.Log("a list in which nothing serves is added to the good one, and not saved")
	if !ask(listing("192.0.2.3")) || f.Confirm(serves("192.0.2.1")) || hosts(f.Backends()) != "192.0.2.3 192.0.2.1 192.0.2.2" || hosts(f.Memory().Backends) != "192.0.2.1 192.0.2.2" {
		t.Errorf("%q, with %+v saved", hosts(f.Backends()), f.Memory())
	}
	if !f.Confirm(serves("192.0.2.3")) || hosts(f.Backends()) != "192.0.2.3" || f.Contact().Failure != "" {
		t.Errorf("once it serves: %q, %+v", hosts(f.Backends()), f.Contact())
	}

	t.Log("following other nodes starts afresh")
	memory := f.Memory()
	f.Configure(config.Service{Follow: []string{"192.0.2.99:7641"}})
	if f.Remember(memory); f.Backends() != nil {
		t.Errorf("another cluster's list is kept: %v", f.Backends())
	}
}

func TestAnotherHostCannotNameThisOnesLoopbackOrChooseAnUncheckedPort(t *testing.T) {
	one := func(host string) Listing {
		return Listing{Services: []Service{{Name: "api", Backends: []Backend{{Host: netip.MustParseAddr(host), Port: 22, Weight: 1}}}}}
	}
	own := config.Service{Name: "api", BackendPort: 9345, Check: config.Check{Port: 6443}}
	for _, host := range []string{"127.0.0.1", "::1", "::ffff:127.0.0.1"} {
		if _, err := one(host).backendsFor(own, false); err == nil {
			t.Errorf("%s is accepted", host)
		}
	}
	if got, err := one("192.0.2.1").backendsFor(own, false); err != nil || got[0].Port != 9345 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestManyFollowersAreSpreadOut(t *testing.T) {
	for followers, want := range map[int]time.Duration{3: minWait, 5000: 5000 * turnGap} {
		server, now := &Server{List: func() (Listing, error) { return Listing{}, nil }}, time.Now()
		// Each returns when it was told to, so they come in the same order every round.
		due := make([]time.Time, followers)
		var wait time.Duration
		for i := range 3 * followers {
			if due[i%followers].After(now) {
				now = due[i%followers]
			}
			_, wait, _ = server.answer(now)
			due[i%followers] = now.Add(wait)
		}
		if (wait - want).Abs() > 2*turnGroup {
			t.Errorf("%d followers wait %v, want %v", followers, wait, want)
		}
	}
}

func TestANodeThatStraysDoesNotKeepItsFollowers(t *testing.T) {
	serve := func(answer string) string {
		node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, answer) }))
		t.Cleanup(node.Close)
		return node.Listener.Addr().String()
	}
	stray := serve(listing("192.0.2.3"))
	member := serve(strings.Replace(listing("192.0.2.1", "192.0.2.2"), `"nodes":[]`, `"nodes":["127.0.0.1"]`, 1))
	f := New(func() {})
	f.Configure(config.Service{BackendPort: 6443, Follow: []string{stray}})
	f.Remember(Memory{Follow: []string{stray}, Answer: Answer{Nodes: []string{stray, member}, Backends: []Backend{{Host: netip.MustParseAddr("192.0.2.3"), Weight: 1}}}})
	own, _, _ := Ask(t.Context(), stray, f.service)
	if node, answer := f.crossCheck(t.Context(), f.service, stray, own); node != member || hosts(answer.Backends) != "192.0.2.1 192.0.2.2" {
		t.Errorf("it believes %s: %v", node, answer)
	}
}
