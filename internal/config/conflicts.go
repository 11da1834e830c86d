package config

import (
	"fmt"
	"net/netip"
	"slices"
)

// gossipPorts returns the ports that a node with a VIP needs for itself.
func (c *Config) gossipPorts() []uint16 {
	switch {
	case len(c.VIPs) == 0:
		return nil
	case slices.Contains(c.Steering.methods(), SteeringNFTables):
		return []uint16{c.GossipPort, c.NFTablesPort()}
	}
	return []uint16{c.GossipPort}
}

func (c *Config) gossipUses(port uint16) bool { return slices.Contains(c.gossipPorts(), port) }

// refusePortConflict finds another user of a service's port.
func (c *Config) refusePortConflict(s Service) error {
	for _, port := range c.gossipPorts() {
		if !s.Port.Contains(port) {
			continue
		}
		use := "gossip"
		if port != c.GossipPort {
			use = "nftables steering (gossipPort + 2)"
		}
		return &mistake{fmt.Sprintf("cpvip needs port %d itself, for %s", port, use), "choose another port, or another gossipPort"}
	}
	if s.Port.Contains(c.HTTP.NodePort) || c.httpUses(s.Addresses, s.Port) {
		return &mistake{"cpvip's status and metrics are served on port " + s.Port.String() + " too", "choose another port, or set http.listen"}
	}
	for _, other := range c.Services {
		if other.Port.Overlaps(s.Port) && shareAddress(other.Addresses, s.Addresses) {
			return &mistake{
				fmt.Sprintf("port %s overlaps port %s of the service %q, on the same address", s.Port, other.Port, other.Name),
				"give one of them another port, or each an address of its own",
			}
		}
	}
	return nil
}

// shareAddress reports whether two lists overlap. An empty one means every address.
func shareAddress(these, those []netip.Addr) bool {
	return len(these) == 0 || len(those) == 0 || slices.ContainsFunc(these, func(this netip.Addr) bool {
		return slices.ContainsFunc(those, func(that netip.Addr) bool {
			return this == that || (this.IsUnspecified() || that.IsUnspecified()) && this.Is4() == that.Is4()
		})
	})
}

// refuseLoop finds a backend that would lead back to its own service.
func (c *Config) refuseLoop(s Service, b Backend) error {
	address, err := netip.ParseAddr(b.Host)
	if b.Host == "localhost" {
		address = loopback
	} else if err != nil {
		return nil // Names are resolved only at run time.
	}
	if slices.Contains(c.VIPs, address) {
		return &mistake{b.Host + " is the VIP, so connections would loop back to cpvip", "list the servers' own addresses"}
	}
	samePort := b.Port == 0 || s.Port.Contains(b.Port)
	sameHost := slices.Contains(s.Addresses, address) || address.IsLoopback() && shareAddress(s.Addresses, []netip.Addr{address})
	if samePort && sameHost {
		return &mistake{b.Address() + " is this service itself, so connections would loop", "give the service or the backend another address or port"}
	}
	return nil
}

// refuseLoopToPeers is refuseLoop for a service whose backends are the nodes.
func (c *Config) refuseLoopToPeers(s Service) error {
	samePort := s.BackendPort == 0 || s.Port.Contains(s.BackendPort)
	if samePort && len(c.VIPs) > 0 && slices.ContainsFunc(s.Addresses, netip.Addr.IsUnspecified) {
		return &mistake{"every node would take the port that its backend needs", "remove address, so that the service is on the VIP only"}
	}
	for _, peer := range c.Peers {
		if err := c.refuseLoop(s, Backend{Host: peer, Port: s.BackendPort}); err != nil {
			return err
		}
	}
	return nil
}
