package racks

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"github.com/cpvip/cpvip/test/lab"
)

// BIRD is BIRD 2.
var BIRD Program = bird{}

type bird struct{}

const birdSocket = "/run/bird.ctl"

func (bird) String() string { return "BIRD" }

func (b bird) start(r *Router) []*lab.Process {
	r.t.Helper()
	process := r.Host.Start([]string{lab.Program(r.t, "bird", "apt-get install bird2"), "-f", "-c", b.writeConfig(r), "-s", birdSocket})
	lab.Eventually(r.t, "BIRD runs on "+r.Name, func() bool { return strings.Contains(r.Birdc("show status"), "up and running") })
	return []*lab.Process{process}
}

func (bird) paths(r *Router, prefix netip.Prefix) string {
	return r.Birdc("show route all " + prefix.String())
}

func (bird) resetSessions(r *Router) {
	for _, n := range r.Neighbors {
		r.Birdc("restart " + n.Name)
	}
}

// Birdc gives BIRD a command, and returns its answer.
func (r *Router) Birdc(command string) string {
	r.t.Helper()
	return r.Run([]string{lab.Program(r.t, "birdc", "apt-get install bird2"), "-s", birdSocket, command}).Stdout
}

// Reload makes BIRD apply the router's fields.
func (r *Router) Reload() {
	r.t.Helper()
	bird{}.writeConfig(r)
	if answer := r.Birdc("configure"); !strings.Contains(answer, "Reconfigur") {
		r.t.Fatalf("BIRD on %s: %s", r.Name, answer)
	}
}

func (bird) writeConfig(r *Router) string {
	var text strings.Builder
	fmt.Fprintf(&text, "log stderr all;\nrouter id 10.255.0.%d;\nprotocol device {}\n", r.id)
	fmt.Fprintf(&text, "protocol bfd { interface \"*\" { interval %d ms; }; multihop { interval %[1]d ms; }; }\n", r.bfdMillis)
	for _, family := range []string{"ipv4", "ipv6"} {
		if r.Learn != 0 {
			fmt.Fprintf(&text, "protocol kernel { learn; kernel table %d; %s { import where net.len = 32 || net.len = 128; export none; }; }\n", r.Learn, family)
		} else {
			fmt.Fprintf(&text, "protocol direct { %s; }\nprotocol kernel { %[1]s { export where source = RTS_BGP; }; }\n", family)
		}
	}
	if r.Table > 0 {
		text.WriteString("protocol static table_of_the_internet { ipv4;\n")
		for i := range r.Table {
			// A community of its own keeps each route in an UPDATE of its own.
			fmt.Fprintf(&text, "route 10.%d.%d.%d/32 blackhole { bgp_community.add((%d, %d)); };\n", i>>16, i>>8&0xff, i&0xff, 1+i>>16, i&0xffff)
		}
		text.WriteString("}\n")
	}
	all := map[bool]string{true: "all", false: "none"}
	imported := map[bool]string{false: "all", true: "where net.len != 32 && net.len != 128"}
	for _, n := range r.Neighbors {
		fmt.Fprintf(&text, "protocol bgp %s {\n  local %s as %d; neighbor %s as %d;\n  %s; connect delay time 1; connect retry time 1; error wait time 1, 2; bfd %s;\n",
			n.Name, n.Local, r.AS, n.Address, n.AS, map[bool]string{true: "multihop", false: "direct"}[n.Multihop], map[bool]string{true: "on", false: "off"}[n.BFD])
		if n.Password != "" {
			fmt.Fprintf(&text, "  password %q;\n", n.Password)
		}
		for _, family := range []string{"ipv4", "ipv6"} {
			fmt.Fprintf(&text, "  %s { import %s; export %s; next hop self; };\n", family, imported[n.Reject], all[n.Export])
		}
		text.WriteString("}\n")
	}
	return r.WriteFile("/etc/bird/bird.conf", cmp.Or(r.Config, text.String()))
}
