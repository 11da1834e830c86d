package config

import (
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

const (
	defaultServiceName = "kube-apiserver"
	// MaxNameLength is the limit of a service's name, in bytes.
	MaxNameLength = 63

	maxServiceAddresses = 64
	minIdleTimeout      = 10 * time.Millisecond
)

func (c *Config) readServices(top mapping) {
	list := top.get("services")
	list.refuseBlank()
	// These are asked of the file, so that a wrong VIP or peer is one problem and not two.
	hasMembers := top.get("vip").filled() || top.get("peers").filled()

	if !list.filled() {
		if !hasMembers && len(top.problems.Problems) == 0 {
			top.fail("there is nothing to balance", "add vip and peers, or a service with backends")
		}
		s := c.readService(mapping{value: top.value}, PortRange{APIServerPort, APIServerPort})
		s.Name = defaultServiceName
		c.addService(s, mapping{value: top.value})
		return
	}
	for _, item := range list.items(MaxServices) {
		entry := item.shorthand(serviceSection, "port")
		if !entry.get("port").given() {
			item.fail("the service has no port", `add one, such as "port: 6443"`)
		}
		if !hasMembers && !entry.get("backends").filled() {
			item.fail("the service has no backends", "list them under backends, or the nodes under peers")
		}
		c.addService(c.readService(entry, readPorts(entry.get("port"))), entry)
	}
}

// readPorts returns the zero range if there is none to be had.
func readPorts(v value) PortRange {
	if v.is(yaml.SequenceNode) && len(v.node.Content) > 1 {
		v.fail("a service has one port or one range", "write a service for each port")
		return PortRange{}
	}
	ports, _ := parsed(v, ParsePortRange)
	return ports
}

func (c *Config) readService(entry mapping, ports PortRange) Service {
	s := Service{
		Name:           entry.get("name").printable(MaxNameLength),
		Port:           ports,
		Balance:        choice(entry.get("balance"), LeastConn, RoundRobin, Source),
		Rebalance:      entry.get("rebalance").boolean(),
		MaxConnections: entry.get("maxConnections").integer(0, 0, math.MaxInt32),
	}

	entry.get("address").refuseBlank()
	s.Addresses = distinct(entry.get("address"), maxServiceAddresses, c.parseServiceAddress)
	if !entry.get("address").filled() {
		s.Addresses = slices.Clone(c.VIPs)
	}

	s.BackendPort, _ = parsed(entry.get("backendPort"), ParsePort)
	if s.BackendPort == 0 && !ports.IsRange() {
		s.BackendPort = ports.First
	}
	s.Backends = c.readBackends(entry.get("backends"), s)

	if v := entry.get("proxyProtocol"); !v.off() {
		s.ProxyProtocol = slices.Index(proxyProtocols, choice(v, proxyProtocols...))
	}
	if v := entry.get("idleTimeout"); !v.off() {
		if s.IdleTimeout = v.duration(0, 0, math.MaxInt64); s.IdleTimeout != 0 && s.IdleTimeout < minIdleTimeout {
			v.fail("this is too short", "write "+FormatDuration(minIdleTimeout)+" or more, or never")
		}
	}
	s.Check = readCheck(entry.get("check"), s)
	return s
}

// proxyProtocols is indexed by Service.ProxyProtocol.
var proxyProtocols = []string{"off", "v1", "v2"}

func (c *Config) parseServiceAddress(text string) (netip.Addr, error) {
	if vip, err := ParseVIP(text); err == nil && slices.Contains(c.VIPs, vip) {
		return vip, nil
	}
	if strings.EqualFold(text, "localhost") {
		return loopback, nil
	}
	address, err := parseAddress(text)
	if err == nil && address.IsMulticast() {
		err = &mistake{quote(text) + " is a multicast address", "write a VIP, or an address of the node"}
	}
	return address, err
}

func (c *Config) readBackends(list value, s Service) []Backend {
	list.refuseBlank()
	var backends []Backend
	listed := map[Backend]bool{}
	for _, item := range list.words(MaxBackends) {
		if list.problems.Truncated {
			break
		}
		entry := item.shorthand(backendSection, "address")
		address := entry.get("address")
		if !address.given() {
			item.fail("the backend has no address", `write "host", "host:port" or {address: host}, with no space after the colon of a port`)
		}
		b, ok := parsed(address, parseBackend)
		if b.Port == 0 {
			b.Port = s.BackendPort
		}
		if ok && listed[b] {
			address.fail(b.Address()+" is listed twice", "remove or correct one of them, or give it a weight")
		} else if ok {
			address.accept(c.refuseLoop(s, b))
		}
		listed[b] = true
		b.Weight = entry.get("weight").integer(1, 1, MaxWeight)
		b.Backup = entry.get("backup").boolean()
		backends = append(backends, b)
	}
	return backends
}

func parseBackend(text string) (b Backend, err error) {
	if b.Host, b.Port, err = splitPort(text); err == nil {
		b.Host, err = ParseHost(b.Host)
	}
	return b, err
}

// addService names a service, and checks it against the rest of the file.
func (c *Config) addService(s Service, entry mapping) {
	if s.Port.First == 0 {
		return
	}
	taken := func(other Service) bool { return other.Name == s.Name }
	if s.Name == "" {
		s.Name = s.Port.String()
		if slices.ContainsFunc(c.Services, taken) && len(s.Addresses) > 0 {
			s.Name = net.JoinHostPort(s.Addresses[0].String(), s.Name)
		}
	}
	if entry.get("port").accept(c.refuseClash(s)) && slices.ContainsFunc(c.Services, taken) {
		entry.get("name").fail(fmt.Sprintf("another service is named %q", s.Name), "give each service a name of its own")
	}
	if !entry.get("backends").filled() {
		entry.get("address").accept(c.refuseLoopToPeers(s))
	}
	c.Services = append(c.Services, s)
}
