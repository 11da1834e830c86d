package racks

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/test/lab"
)

// FRR is FRRouting: zebra, bfdd and bgpd.
var FRR Program = frr{}

type frr struct{}

func (frr) String() string { return "FRR" }

func (f frr) start(r *Router) (processes []*lab.Process) {
	r.t.Helper()
	// The daemons run as root, the only user of a rootless lab, and insist that it is in this group.
	r.WriteFile("/etc/group", "root:x:0:\nfrrvty:x:0:root\n")
	r.WriteFile("/etc/frr/vtysh.conf", "")
	ownTmp := func(*exec.Cmd) error { return unix.Mount("lab", "/var/tmp", "tmpfs", 0, "") }
	bfdConfig := fmt.Sprintf("bfd\n profile lab\n  receive-interval %d\n  transmit-interval %[1]d\n", r.bfdMillis)
	for _, daemon := range []struct{ name, config string }{{"zebra", ""}, {"bfdd", bfdConfig}, {"bgpd", f.bgpConfig(r)}} {
		socket := r.Path("/run/frr/" + daemon.name + ".vty")
		_ = os.Remove(socket)
		processes = append(processes, r.Host.Start([]string{
			lab.Program(r.t, "/usr/lib/frr/"+daemon.name, "apt-get install frr"), "-u", "root", "-g", "root", "-P", "0", "--log", "stdout", "--log-level", "info",
			"--limit-fds", "1024", "-f", r.WriteFile("/etc/frr/"+daemon.name+".conf", daemon.config),
		}, ownTmp))
		lab.Eventually(r.t, daemon.name+" runs on "+r.Name, func() bool {
			_, err := os.Stat(socket)
			return err == nil
		})
	}
	return processes
}

func (f frr) paths(r *Router, prefix netip.Prefix) string {
	family := "ipv6"
	if prefix.Addr().Is4() {
		family = "ipv4"
	}
	return f.vtysh(r, fmt.Sprintf("show bgp %s unicast %s", family, prefix))
}

func (f frr) resetSessions(r *Router) { f.vtysh(r, "clear bgp *") }

func (frr) vtysh(r *Router, command string) string {
	return r.Run([]string{lab.Program(r.t, "vtysh", "apt-get install frr"), "-c", command}).Stdout
}

func (frr) bgpConfig(r *Router) string {
	var text strings.Builder
	text.WriteString("route-map none deny 10\nroute-map all permit 10\n")
	fmt.Fprintf(&text, "ip prefix-list vip permit %s/32\nipv6 prefix-list vip permit %s/128\n", VIP, VIP6)
	text.WriteString("route-map vip-ipv4 permit 10\n match ip address prefix-list vip\nroute-map vip-ipv6 permit 10\n match ipv6 address prefix-list vip\n")
	fmt.Fprintf(&text, "router bgp %d\n bgp router-id 10.255.0.%d\n bgp log-neighbor-changes\n", r.AS, r.id)
	for _, n := range r.Neighbors {
		fmt.Fprintf(&text, " neighbor %s remote-as %d\n neighbor %[1]s timers connect 1\n", n.Address, n.AS)
		if n.Address.Is6() {
			fmt.Fprintf(&text, " neighbor %s capability extended-nexthop\n", n.Address)
		}
		if n.Password != "" {
			fmt.Fprintf(&text, " neighbor %s password %s\n", n.Address, n.Password)
		}
		if n.BFD {
			fmt.Fprintf(&text, " neighbor %s bfd profile lab\n", n.Address)
		}
	}
	all := map[bool]string{true: "all", false: "none"}
	for _, family := range []string{"ipv4", "ipv6"} {
		fmt.Fprintf(&text, " address-family %s unicast\n", family)
		if r.Learn != 0 {
			fmt.Fprintf(&text, "  redistribute kernel route-map vip-%s\n  redistribute connected route-map vip-%[1]s\n", family)
		}
		for _, n := range r.Neighbors {
			fmt.Fprintf(&text, "  neighbor %s activate\n  neighbor %[1]s route-map %s in\n  neighbor %[1]s route-map %[3]s out\n", n.Address, all[!n.Reject], all[n.Export])
		}
		text.WriteString(" exit-address-family\n")
	}
	return cmp.Or(r.Config, text.String())
}
