package backends

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/health"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/resolve"
)

const withVIP = "vip: 192.0.2.100\nsecret: 0123456789abcdef\n"

func addresses(text string) (all []netip.Addr) {
	for field := range strings.FieldsSeq(text) {
		all = append(all, netip.MustParseAddr(field))
	}
	return all
}

// facts is an Input in short form. Addresses are separated by spaces.
type facts struct {
	config                  string
	dns                     map[string]string
	noIPv6, dnsDown         bool
	members, local, drained string
	// states has the addresses that are not ready.
	states map[string]health.State
}

func (f facts) build(t *testing.T) List {
	t.Helper()
	cfg, err := config.Parse("cpvip.yaml", []byte(f.config))
	if err != nil {
		t.Fatal(err)
	}
	in := Input{
		Config: cfg, Service: cfg.Services[0], Local: addresses(f.local), Drained: addresses(f.drained),
		Answers: resolve.Answers{}, Reports: map[Target]health.Report{},
	}
	for _, name := range Names(cfg) {
		answer := resolve.NewAnswer(addresses(f.dns[name]), func(a netip.Addr) bool { return a.Is4() || !f.noIPv6 })
		if f.dnsDown {
			answer.Err = resolve.ErrNoAnswer
		}
		in.Answers[name] = answer
	}
	for i, address := range addresses(f.members) {
		in.Members = append(in.Members, Member{Name: fmt.Sprint("cp", i+1), Address: address, Alive: true})
	}
	for _, target := range Build(in).Targets() {
		state, given := f.states[target.Address.Addr().String()]
		if !given {
			state = health.Ready
		}
		in.Reports[target] = health.Report{State: state}
	}
	return Build(in)
}

// summary shows what the balancer is given, and then what was left out.
func summary(list List) string {
	var words []string
	for _, b := range list.ForBalancer() {
		word := FormatAddress(b.Address) + map[balancer.State]string{
			balancer.Unverified: "/unverified", balancer.Unready: "/unready", balancer.Refusing: "/refusing", balancer.Silent: "/silent",
		}[b.State]
		if b.Weight != 1 {
			word += fmt.Sprint("*", b.Weight)
		}
		if b.Backup {
			word += "/backup"
		}
		if b.Drained {
			word += "/drained"
		}
		words = append(words, word)
	}
	for _, b := range list.Loops {
		words = append(words, "loop="+FormatAddress(b.Address))
	}
	for _, name := range list.Unresolved {
		words = append(words, "unresolved="+name.Entry.Host)
	}
	return strings.Join(words, " ")
}

func TestBuild(t *testing.T) {
	const byName = withVIP + "services: [{port: 80, backends: [web]}]"
	for name, c := range map[string]struct {
		facts
		want string
	}{
		"weights and backups": {
			facts{config: withVIP + "services: [{port: 80, backends: [{address: 192.0.2.1, weight: 3}, {address: '192.0.2.2:81', backup: true}]}]"},
			"192.0.2.1:80*3 192.0.2.2:81/backup"},
		"checks and drains": {
			facts{config: byName, dns: map[string]string{"web": "192.0.2.3 192.0.2.2 192.0.2.1"}, drained: "192.0.2.3",
				states: map[string]health.State{"192.0.2.1": health.Unknown, "192.0.2.2": health.Silent}},
			"192.0.2.1:80/unready 192.0.2.2:80/silent 192.0.2.3:80/drained"},
		"an address that is also behind a name": {
			facts{config: withVIP + "services: [{port: 80, backends: [{address: 192.0.2.1, weight: 2}, web]}]", dns: map[string]string{"web": "192.0.2.1 192.0.2.2"}},
			"192.0.2.1:80*2 192.0.2.2:80"},
		"a name that is not resolved yet": {facts{config: byName}, "unresolved=web"},
		"DNS is down":                     {facts{config: byName, dns: map[string]string{"web": "192.0.2.1"}, dnsDown: true}, "192.0.2.1:80 unresolved=web"},
		"no route for IPv6":               {facts{config: byName, dns: map[string]string{"web": "192.0.2.1 2001:db8::1"}, noIPv6: true}, "192.0.2.1:80"},
		"a name for the VIP":              {facts{config: byName, dns: map[string]string{"web": "192.0.2.1 192.0.2.100"}}, "192.0.2.1:80 loop=192.0.2.100:80"},
		"this host, on a wildcard listener": {
			facts{config: "services: [{port: 80, address: 0.0.0.0, backends: [web, 'web:81']}]", dns: map[string]string{"web": "192.0.2.1"}, local: "192.0.2.1"},
			"192.0.2.1:81 loop=192.0.2.1:80"},
		"peers and then members": {
			facts{config: withVIP + "peers: [192.0.2.13]", members: "192.0.2.13 192.0.2.12 192.0.2.11"},
			"192.0.2.13:6443 192.0.2.11:6443 192.0.2.12:6443"},
		"this node's own name on Debian": {
			facts{config: withVIP + "peers: [cp1]", dns: map[string]string{"cp1": "127.0.1.1"}, members: "192.0.2.11"},
			"192.0.2.11:6443"},
		"a peer with two addresses": {
			facts{config: withVIP + "peers: [cp1]", dns: map[string]string{"cp1": "192.0.2.11 192.0.2.21"}, members: "192.0.2.21"},
			"192.0.2.21:6443"},
		"a port range": {facts{config: withVIP + "services: [{port: 30000-30010}]", members: "192.0.2.11"}, "192.0.2.11"},
	} {
		if got := summary(c.build(t)); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestTooManyAddressesAreCutOff(t *testing.T) {
	var records strings.Builder
	for i := range config.MaxBackends + 1 {
		fmt.Fprintf(&records, "2001:db8::%x ", i+1)
	}
	list := facts{config: withVIP + "services: [{port: 80, backends: [web]}]", dns: map[string]string{"web": records.String()}}.build(t)
	if len(list.Backends) != config.MaxBackends || !list.Truncated {
		t.Errorf("%d backends, truncated: %v", len(list.Backends), list.Truncated)
	}
}

func TestAvailability(t *testing.T) {
	ready, down := Backend{Path: Path{Report: health.Report{State: health.Ready}}}, Backend{Path: Path{Report: health.Report{State: health.Silent}}}
	doubted, drained := ready, ready
	doubted.Report.Doubted, drained.Drained = true, true
	for name, c := range map[string]struct {
		backends []Backend
		want     Availability
	}{
		"one is ready":     {[]Backend{down, {}, ready}, Availability{Serving: true}},
		"not checked yet":  {[]Backend{down, {}}, Availability{Unsettled: true}},
		"just failed once": {[]Backend{doubted}, Availability{Serving: true, Unsettled: true}},
		"drained or down":  {[]Backend{down, drained}, Availability{}},
	} {
		if got := (List{Backends: c.backends}).Availability(); got != c.want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
