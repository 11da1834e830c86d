package config

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	defaultServiceName = "kube-apiserver"
	// MaxNameLength is the limit of a service's name, in bytes.
	MaxNameLength = 63

	maxServiceAddresses = 64
)

func (c *Config) readServices(top mapping) {
	list := top.get("services")
	list.refuseBlank()
	// Look at the file, not at c, so that a wrong VIP or peer is reported only once.
	hasMembers := top.get("vip").nonEmpty() || top.get("peers").nonEmpty()

	if !list.nonEmpty() {
		if !hasMembers && len(top.problems.Problems) == 0 {
			top.fail("there is nothing to balance", "add vip and peers, or a service with backends")
		}
		var s Service
		entry := decode(value{reader: top.reader, line: top.line}, &s)
		s.Name, s.Port = defaultServiceName, PortRange{APIServerPort, APIServerPort}
		c.addService(c.readService(entry, s), entry)
		return
	}
	for _, item := range list.items(MaxServices) {
		var s Service
		entry := decode(item, &s)
		if !entry.get("port").given() {
			item.fail("the service has no port", `add one, such as "port: 6443"`)
		}
		if !hasMembers && !listsBackends(entry) {
			item.fail("the service has no backends", "list them under backends, or the nodes under peers or follow")
		}
		s.Port = readPorts(entry.get("port"))
		s = c.readService(entry, s)
		c.refuseUnforwardable(entry, s, top.get("vip").nonEmpty())
		c.addService(s, entry)
	}
}

func listsBackends(entry mapping) bool {
	return entry.get("backends").nonEmpty() || entry.get("follow").nonEmpty()
}

// readPorts returns the zero range if the port is missing or wrong.
func readPorts(v value) PortRange {
	if v.is(yaml.SequenceNode) && len(v.node.Content) > 1 {
		v.fail("a service has one port or one range", "write a service for each port")
		return PortRange{}
	}
	ports, _ := parsed(v, ParsePortRange)
	return ports
}

// readService fills in the keys of s that depend on other keys.
func (c *Config) readService(entry mapping, s Service) Service {
	entry.get("address").refuseBlank()
	s.Addresses = distinct(entry.get("address"), maxServiceAddresses, c.parseServiceAddress)
	if !entry.get("address").nonEmpty() {
		s.Addresses = slices.Clone(c.VIPs)
	}

	if s.BackendPort == 0 && !s.Port.IsRange() {
		s.BackendPort = s.Port.First
	}
	s.Backends = c.readBackends(entry.get("backends"), s)

	s.Follow = c.readFollow(entry)
	s.Check = readCheck(entry.get("check"), s)
	return s
}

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
	listed := map[string]bool{}
	for _, item := range list.words(MaxBackends) {
		if list.problems.Truncated {
			break
		}
		var b Backend
		address := decode(item, &b).get("address")
		if !address.given() {
			item.fail("the backend has no address", `write "host", "host:port" or {address: host}, with no space after the colon of a port`)
		}
		target, ok := parsed(address, ParseBackend)
		b.Host, b.Port = target.Host, cmp.Or(target.Port, s.BackendPort)
		if ok && listed[b.Address()] {
			address.fail(b.Address()+" is listed twice", "remove or correct one of them, or give it a weight")
		} else if ok {
			address.accept(c.refuseLoop(s, b))
		}
		listed[b.Address()] = true
		backends = append(backends, b)
	}
	return backends
}

// ParseBackend reads HOST or HOST:PORT.
func ParseBackend(text string) (b Backend, err error) {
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
	if entry.get("port").accept(c.refusePortConflict(s)) && slices.ContainsFunc(c.Services, taken) {
		entry.get("name").fail(fmt.Sprintf("another service is named %q", s.Name), "give each service a name of its own")
	}
	if !listsBackends(entry) {
		entry.get("address").accept(c.refuseLoopToPeers(s))
	}
	c.Services = append(c.Services, s)
}
