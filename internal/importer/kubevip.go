package importer

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/cpvip/cpvip/internal/config"
)

var kubeVIPUnused = []explanation{
	{Warning, "cpvip does not get the VIP by DHCP or DNS; it needs a fixed address", "vip_ddns, dhcp_mode"},
	{Warning, "cpvip does not call a provider's API to move the VIP", "vip_packet*, enablemetal, metal*, provider_config, annotation*"},
	{Changed, "cpvip elects without the Kubernetes API; it has failoverTime instead, 500ms by default", "vip_leaseduration, vip_renewdeadline, vip_retryperiod"},
	{Changed, "cpvip announces the VIP on its own schedule", "vip_arprate"},
	{Changed, "cpvip's metrics are on port 7641, under other names", "prometheus_server"},
	{Changed, "cpvip's health endpoints are on port 7641", "health_check_port"},
	{Changed, "cpvip checks each backend every 1s, unless check.interval is set", "backend_health_check_interval"},
	{Dropped, `cpvip does not label nodes; "cpvip status" shows the holder`, "enable_node_labeling"},
	{Changed, "cpvip sends a keepalive every third of bgp.holdTime", "bgp_keepalive_interval"},
	{Changed, "cpvip connects from the address that leads to the router, unless its entry has a source", "bgp_sourceif"},
	{Changed, "cpvip's next hop is the node's own address on the session's interface", "mpbgp_*"},
	{Changed, "cpvip's route is of the type unicast", "vip_routingtabletype"},
	// About kube-vip's own election, about Services, which have their own note, and about a mode that is off.
	{Ignored, whyIgnored, `vip_arp, vip_leaderelection, vip_leasename, vip_leaseannotations, vip_nodename, vip_loglevel, vip_startleader, vip_singlenode, vip_cidr,
		cp_namespace, cp_detect, kubernetes_addr, k8s_config_file, dns_mode, lb_fwdmethod, lb_name, leaderelection*, etcd*, id, addpeersasbackends,
		svc_*, vip_servicesinterface, vip_configmap, lb_class*, enable_service_security, enable_endpoint*, enable_upnp, egress_*, disable_service_updates, iptables_backend,
		bgp*, vip_routing*, vip_cleanroutingtable, vip_interfaceloglobal`},
}

// valueFrom stands for the value of a variable that Kubernetes takes from elsewhere.
const valueFrom = "<valueFrom>"

// kubeVIP is one kube-vip's settings, under the names of its environment variables.
type kubeVIP struct {
	*setup
	settings *directive
}

// all returns each value that a setting is given, the one that counts last.
func (k kubeVIP) all(name string) []*directive {
	return slices.DeleteFunc(k.settings.take(name), func(d *directive) bool {
		if d.word(1) == valueFrom {
			k.notes.add(Warning, d.at, "%s is skipped, because its value is not in this file; write the value here", name)
		}
		return d.word(1) == valueFrom
	})
}

// get returns the value that kube-vip uses, and notes any other.
func (k kubeVIP) get(name string) *directive {
	values := k.all(name)
	if len(values) == 0 {
		return nil
	}
	last := values[len(values)-1]
	for _, d := range values {
		if d.word(1) != last.word(1) {
			k.notes.add(Warning, d.at, "%s is given twice; as in kube-vip, %q on line %d overrides %q", name, shorten(last.word(1)), last.at.line, shorten(d.word(1)))
		}
	}
	return last
}

func isTrue(d *directive) bool {
	on, _ := strconv.ParseBool(d.lower(1))
	return on || d.lower(1) == "yes" || d.lower(1) == "on"
}

func (s *setup) readKubeVIP(settings *directive) error {
	k := kubeVIP{s, settings}
	defer s.noteUnused(settings, kubeVIPUnused)

	services := k.get("svc_enable")
	if isTrue(services) {
		s.notes.add(Warning, services.at, "svc_enable is on, and cpvip does not serve Services of type LoadBalancer; keep kube-vip for them, with cp_enable set to false")
	}
	// The oldest versions have neither setting, and serve only the control plane.
	if controlPlane := k.get("cp_enable"); !isTrue(controlPlane) && (controlPlane != nil || isTrue(services)) {
		s.notes.add(Dropped, settings.at, "this kube-vip does not serve the control plane (cp_enable), so it has nothing to import")
		settings.markUsed()
		return nil
	}
	s.vipSource, s.kubeVIP = cmp.Or(s.vipSource, settings.at), cmp.Or(s.kubeVIP, settings.at)

	vips := k.readVIPs()
	if file := k.get("config_file"); file != nil {
		s.notes.add(Warning, file.at, "kube-vip also reads %q; name that file on the command line too", shorten(file.word(1)))
		if len(vips) == 0 {
			return nil
		}
	}
	k.readPeers()
	if balancers := settings.takeLast("loadbalancers"); balancers != nil && len(balancers.block) > 0 {
		return k.readLoadBalancers(balancers, vips)
	}
	return k.readPorts()
}

func (k kubeVIP) readVIPs() []vip {
	device := k.get("vip_interface").word(1)
	if k.readAnnouncement() {
		device = ""
	}
	subnet, address := k.get("vip_subnet"), k.get("address")
	if older := k.get("vip_address"); address == nil {
		address = older
	} else if older != nil && older.word(1) != address.word(1) {
		k.notes.add(Warning, older.at, "vip_address is left out, because address overrides it")
	}
	if address == nil {
		return nil
	}
	before := len(k.vips)
	for word := range strings.SplitSeq(address.word(1), ",") {
		k.addVIP(address.at, k.withSubnet(strings.TrimSpace(word), subnet), device, "kube-vip")
	}
	return k.vips[before:]
}

// withSubnet adds the prefix length from vip_subnet. With two, the second is for IPv6.
func (k kubeVIP) withSubnet(word string, subnet *directive) string {
	address, err := netip.ParseAddr(word)
	if err != nil || subnet == nil {
		return word
	}
	bits, bitsOfIPv6, hasTwo := strings.Cut(subnet.word(1), ",")
	if hasTwo && address.Is6() {
		bits = bitsOfIPv6
	}
	prefix := word + "/" + strings.Trim(bits, "/ ")
	if _, err := netip.ParsePrefix(prefix); err != nil {
		k.notes.add(Changed, subnet.at, "vip_subnet %q is not a prefix length for %s, and is left out", shorten(bits), address)
		return word
	}
	return prefix
}

// readPorts serves the API, and each other port that the settings name.
// kube-vip's port setting opens nothing, because its VIP carries every port.
// So a file may name only RKE2's join port, and its clients still use 6443.
func (k kubeVIP) readPorts() error {
	given := append(k.all("port"), k.all("lb_backendport")...)
	var ports []uint16
	for _, d := range given {
		port, err := kubeVIPPort(d)
		if err != nil {
			return err
		}
		if ports = append(ports, port); port == supervisorPort {
			k.distributions["rke2"] = cmp.Or(k.distributions["rke2"], d.at)
		}
	}
	at, target := k.settings.at, uint16(config.APIServerPort)
	if len(given) > 0 {
		at, target = given[len(given)-1].at, ports[len(ports)-1]
	}
	api := target
	if target == supervisorPort || slices.Contains(ports, config.APIServerPort) {
		api = config.APIServerPort
	}
	if ports = unique(append([]uint16{api}, ports...)); len(ports) > 1 {
		k.notes.add(Changed, at, "kube-vip's port was %d, but its VIP carried every port; the config serves the API on port %d, and each other port that is named", target, api)
	}

	balanced, err := k.readBalancedPort(at)
	if err != nil {
		return err
	}
	if balanced != 0 {
		ports = unique(append(ports, balanced))
	}
	for _, port := range ports {
		s := impliedService("", at, port, port)
		if port == balanced {
			s.balance = config.RoundRobin
			// The API's own port stays with the API, whatever was balanced there.
			if port != api {
				s.nodePort = target
			}
		}
		switch s.nodePort {
		case api:
			s.name, s.check.apiserver = apiServiceName, true
		case supervisorPort:
			s.name = supervisorServiceName
		}
		if err := k.addServices(s, s.listeners); err != nil {
			return err
		}
	}
	return nil
}

// readBalancedPort returns the port that kube-vip balanced over the nodes with IPVS, or zero.
func (k kubeVIP) readBalancedPort(at place) (port uint16, err error) {
	enabled, given := k.get("lb_enable"), k.get("lb_port")
	if port = config.APIServerPort; given != nil {
		if port, err = kubeVIPPort(given); err != nil {
			return 0, err
		}
	}
	if isTrue(enabled) {
		k.notes.add(Changed, enabled.at, "lb_enable: kube-vip balanced port %d with IPVS; %s", port, k.explainRelay())
		k.noteAllDown(enabled.at)
		return port, nil
	}
	k.notes.add(Changed, at, "kube-vip sent every client to the holder's own apiserver; now they are balanced over all the nodes; %s", k.explainRelay())
	if port != config.APIServerPort {
		k.notes.add(Dropped, given.at, "lb_port %d had no effect, because lb_enable is off", port)
	}
	return 0, nil
}

func kubeVIPPort(d *directive) (uint16, error) {
	port, err := config.ParsePort(d.word(1))
	if err = cmp.Or(unexpanded(d.word(1)), err); err != nil {
		return 0, d.at.errorf("%s: %v", d.word(0), err)
	}
	return port, nil
}

// readPeers reads the Raft members of the older config file.
func (k kubeVIP) readPeers() {
	peers := k.settings.take("localpeer")
	for _, list := range k.settings.take("remotepeers") {
		peers = append(peers, list.take(listItem)...)
	}
	for _, p := range peers {
		if address := p.takeLast("address"); address != nil {
			k.addPeer(address.at, address.word(1), 0)
		}
		p.markUsed()
	}
}

// readLoadBalancers reads the services of the older config file.
func (k kubeVIP) readLoadBalancers(list *directive, vips []vip) error {
	k.hasListeners = true
	for _, entry := range list.take(listItem) {
		host := ""
		if isTrue(entry.takeLast("bindToVip")) && len(vips) > 0 {
			host = vips[0].address.String()
		}
		port := entry.takeLast("port").word(1)
		l, err := parseListener(entry.at, host, port)
		if protocol := entry.takeLast("type").lower(1); protocol != "" && protocol != "tcp" {
			err = errors.New("only the type tcp is imported, because cpvip relays TCP")
		}
		if err != nil {
			k.notes.add(NotImported, entry.at, "the load balancer on port %s: %v", shorten(port), err)
			entry.markUsed()
			continue
		}
		s := service{name: entry.takeLast("name").word(1), pool: k.readBackends(entry, l)}
		if err := k.addServices(s, []listener{l}); err != nil {
			return err
		}
	}
	return nil
}

func (k kubeVIP) readBackends(entry *directive, l listener) pool {
	p := pool{balance: config.RoundRobin, check: check{at: entry.at}}
	backendPort := entry.takeLast("backendPort").word(1)
	items := entry.takeLast("backends").take(listItem)
	for _, item := range items {
		b, err := parseBackend(item.at, item.takeLast("address").word(1), cmp.Or(item.takeLast("port").word(1), backendPort))
		if err != nil {
			k.notes.add(NotImported, item.at, "a backend: %v", err)
			continue
		}
		p.backends = append(p.backends, b)
	}
	if len(items) == 0 {
		// Such a file relies on addPeersAsBackends.
		port, _ := config.ParsePort(backendPort)
		p.nodePort = cmp.Or(port, l.ports.First)
	}
	return p
}
