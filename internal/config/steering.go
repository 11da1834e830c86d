package config

import (
	"net/netip"
	"slices"
)

// Steering is how traffic for a VIP reaches the balancer.
type Steering string

// The values of steering.
const (
	SteeringAuto     Steering = "auto"
	SteeringBPF      Steering = "bpf"
	SteeringNFTables Steering = "nftables"
	SteeringListen   Steering = "listen"
)

// methods returns the steering methods to try, in order. There are none for listen.
func (s Steering) methods() []Steering {
	switch s {
	case SteeringAuto:
		return []Steering{SteeringBPF, SteeringNFTables}
	case SteeringListen:
		return nil
	default:
		return []Steering{s}
	}
}

// NeedsSteering is false without a VIP, and if every client goes straight to the holder's own servers.
func (c *Config) NeedsSteering() bool {
	return len(c.VIPs) > 0 && (c.Forwards(ForwardRelay) || c.Forwards(ForwardDirect))
}

// SteeringMethods returns those that the daemon tries.
func (c *Config) SteeringMethods() []Steering {
	if !c.NeedsSteering() {
		return nil
	}
	return c.Steering.methods()
}

// MaySteerBy reports whether a node with this config might use a method.
func (c *Config) MaySteerBy(method Steering) bool {
	return slices.Contains(c.SteeringMethods(), method)
}

// Binds reports whether the daemon listens on a service's own port at an address.
func (c *Config) Binds(s Service, address netip.Addr) bool {
	return s.Forwarding != ForwardLocal && (c.Steering == SteeringListen || !slices.Contains(c.VIPs, address))
}

// nftablesPortOffset is how far above the gossip port NFTablesPort is.
const nftablesPortOffset = 2

// NFTablesPort returns the private port to which nftables steering sends the VIPs' traffic.
func (c *Config) NFTablesPort() uint16 { return c.GossipPort + nftablesPortOffset }
