package direct

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
)

// State is all that the programs should do.
type State struct {
	// Holding makes this node send clients to the backends. It goes on with that for Lifetime afterwards, for
	// those who have not heard of the next holder yet.
	Holding bool
	// Settled means that Nodes is complete. Until then, a flow that no node has is not reset.
	Settled bool
	// Logging keeps the flows that end, for Closed.
	Logging bool
	// Interfaces are those by which clients may arrive, by index.
	Interfaces []int
	Endpoints  []Endpoint
	Nodes      []Node
	// Members are addresses of the other nodes. Clients there are always relayed.
	Members []netip.Addr
	// Services lacks a service whose new clients are all relayed.
	Services map[string]Service
}

// Endpoint is a service's port on one VIP.
type Endpoint struct {
	Address netip.AddrPort
	Service string
	// Interface and MAC are the VIP's on this host.
	Interface int
	MAC       net.HardwareAddr
	// Server is this node's own backend, in the VIP's family. It may be unset, and gets new flows only with Accepts.
	Server  netip.AddrPort
	Accepts bool
}

// Node is another member.
type Node struct {
	Address netip.Addr
	// MACs are those of its interfaces, by VIP.
	MACs map[netip.Addr]net.HardwareAddr
	// HasFlows means that it may have some, so it is asked about any flow that this node does not know.
	HasFlows bool
}

// Policy is how a Choice is made. The values are those of bpf/maps.h.
type Policy uint8

// The policies.
const (
	LeastConn Policy = iota
	RoundRobin
	Source
)

// Service is how new clients are shared out.
type Service struct {
	Policy  Policy
	Choices []Choice
}

// Choice is a backend that gets new clients.
type Choice struct {
	Backend netip.AddrPort
	Weight  float64
	// Hash is its key for the Source policy.
	Hash uint64
	// Base plus its Usage.Load is how many connections it has.
	Base int32
	// Node is where it runs. It is unset for this node.
	Node netip.Addr
	// Direct has the VIPs whose clients go straight to it. The others are left to the relay.
	Direct []netip.Addr
}

// Apply makes the kernel follow a State for the next Lifetime. It writes only what has changed. The
// first call takes over from the programs and the flows that an earlier process left.
func (k *Kernel) Apply(s State) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	first := k.settings.AliveUntil == 0
	if err := k.nat.apply(s.Endpoints); err != nil {
		return err
	}
	candidates, err := k.tables.write(&k.objects.bpfMaps, s)
	if err != nil {
		return fmt.Errorf("write the BPF maps: %w", err)
	}
	now := after(0)
	// What was learned before is stale: another node has been the holder, or some nodes were not known.
	if s.Holding && k.settings.ForwardUntil != k.settings.AliveUntil || s.Settled && k.settings.Settled == 0 {
		k.settings.Epoch++
	}
	// Never the same twice, so that the two deadlines are equal only while this node holds the VIP.
	if k.settings.AliveUntil = max(now+uint64(Lifetime), k.settings.AliveUntil+1); s.Holding {
		k.settings.ForwardUntil = k.settings.AliveUntil
	}
	k.settings.Candidates, k.settings.Settled, k.settings.Logging = candidates, bit(s.Settled), bit(s.Logging)
	if first {
		err = k.adopt()
	}
	if len(k.hooks.leftovers) > 0 {
		return errors.Join(err, k.replaceLeftovers(s.Interfaces))
	}
	return errors.Join(err, k.writeSettings(), k.hooks.attach(s.Interfaces))
}

// replaceLeftovers leaves no moment without a program. While both are attached, the old one sees no client.
func (k *Kernel) replaceLeftovers(interfaces []int) error {
	k.settings.Pass = passHere
	if err := errors.Join(k.writeSettings(), k.hooks.attach(interfaces)); err != nil {
		return err
	}
	err := removeAll(k.hooks.leftovers)
	k.hooks.leftovers, k.settings.Pass = nil, passOn
	return errors.Join(err, k.writeSettings(), k.adopt())
}

func (s State) vips() (vips []netip.Addr) {
	for _, e := range s.Endpoints {
		if !slices.Contains(vips, e.Address.Addr()) {
			vips = append(vips, e.Address.Addr())
		}
	}
	return vips
}

func bit(on bool) uint8 {
	if on {
		return 1
	}
	return 0
}
