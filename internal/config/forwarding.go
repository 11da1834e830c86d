package config

import (
	"fmt"
	"net/netip"
	"slices"
)

// Forwarding is how a service's clients get from the VIP to a backend.
type Forwarding string

// The values of forwarding.
const (
	// ForwardRelay passes them through the balancer.
	ForwardRelay Forwarding = "relay"
	// ForwardLocal leaves them to the holder's own server.
	ForwardLocal Forwarding = "local"
	// ForwardDirect has the kernel send their packets on to a member, whose server answers them itself.
	ForwardDirect Forwarding = "direct"
)

// MaxDirectPorts limits the services that are forwarded directly, each counted once for each of its VIPs.
const MaxDirectPorts = 64

// Forwards reports whether some service has a kind of forwarding.
func (c *Config) Forwards(kind Forwarding) bool {
	return slices.ContainsFunc(c.Services, func(s Service) bool { return s.Forwarding == kind })
}

// refuseUnforwardable finds the keys that only the relay can honour.
func (c *Config) refuseUnforwardable(entry mapping, s Service, hasVIP bool) {
	if s.Forwarding != ForwardLocal && s.Forwarding != ForwardDirect {
		return
	}
	if !hasVIP {
		entry.get("forwarding").fail(fmt.Sprintf("%s needs a vip", s.Forwarding), "add a vip, or remove forwarding")
		return
	}
	refuse := func(wrong bool, key, why, fix string) {
		if wrong {
			entry.get(key).fail(fmt.Sprintf("forwarding is %s, so %s", s.Forwarding, why), fix+", or remove forwarding")
		}
	}
	isOwn := func(address netip.Addr) bool { return len(c.VIPs) > 0 && !slices.Contains(c.VIPs, address) }
	refuse(slices.ContainsFunc(s.Addresses, isOwn), "address", "the service can be on the VIPs only", "write only VIPs")
	refuse(s.ProxyProtocol != 0, "proxyProtocol", "no PROXY header is sent, and the backend sees the client's own address", "remove this key")
	refuse(s.IdleTimeout != 0, "idleTimeout", "cpvip is no end of the connection, and cannot close it", "set the timeout in the server")
	refuse(s.MaxConnections != 0, "maxConnections", "cpvip does not accept the clients, and cannot refuse them", "set the limit in the server")
	refuse(len(s.Follow) > 0, "follow", "the backends must be this cluster's own nodes", "remove this key")
	if s.Forwarding == ForwardLocal {
		refuse(len(s.Backends) > 0, "backends", "the only backend is the holder's own server", "remove this key")
		refuse(s.BackendPort != 0 && s.Port != PortRange{s.BackendPort, s.BackendPort}, "backendPort", "clients reach the port that they ask for", "make the server listen on the service's port")
		refuse(s.Balance != LeastConn, "balance", "nothing is balanced", "remove this key")
		refuse(s.Rebalance, "rebalance", "nothing is balanced", "remove this key")
		return
	}
	if c.Routed() {
		entry.get("forwarding").fail(fmt.Sprintf("direct needs the nodes to share a link, and announce: %s is for nodes that do not", c.Announce), "write relay or local")
		return
	}
	ports := len(s.Addresses)
	for _, other := range c.Services {
		if other.Forwarding == ForwardDirect {
			ports += len(other.Addresses)
		}
	}
	refuse(s.Port.IsRange(), "port", "it cannot be a range", "write a service for each port")
	refuse(ports > MaxDirectPorts, "port", fmt.Sprintf("there can be at most %d such ports, on all VIPs together", MaxDirectPorts), "use fewer")
}
