package election

import (
	"bytes"
	"net"
	"net/netip"
	"time"
)

// Time counts from any fixed moment, and goes on while the host is suspended.
type Time = time.Duration

// Config is what a Machine is made from.
type Config struct {
	// VIPs move together. The first stands for all in a failover.
	VIPs []netip.Addr
	// Boot tells this run of the daemon from every other, and should grow from one run to the next.
	Boot uint64
	// Random makes nonces and tokens.
	Random func() uint64
	Settings
}

// Settings may change while a Machine runs.
type Settings struct {
	FailoverTime time.Duration
	// AskByTCP distrusts ARP answers, which some networks give for dead hosts.
	AskByTCP bool
}

// MAC is an Ethernet address.
type MAC [6]byte

func (m MAC) String() string { return net.HardwareAddr(m[:]).String() }

// beats is the tie-break that two nodes reach alike with no gossip between them.
func (m MAC) beats(other MAC) bool { return bytes.Compare(m[:], other[:]) < 0 }

// Link is the state of the VIPs' interfaces on this host.
type Link struct {
	// Up means that every VIP has an interface with a carrier.
	Up bool
	// MACs has this host's address for each VIP, while Up.
	MACs []MAC
	// Leased counts the VIPs that are on this host under cpvip's lease.
	Leased int
	// Foreign means that another program put a VIP on this host.
	Foreign bool
}

// SightingKind says what a frame about a VIP means.
type SightingKind int

// The kinds of sighting.
const (
	// Answered is a reply to our probe.
	Answered SightingKind = iota
	// Claimed is any other frame sent as the VIP's owner.
	Claimed
	// Probed is another node's probe.
	Probed
)

// Sighting is an ARP or NDP frame from another host about a VIP.
type Sighting struct {
	Kind SightingKind
	// VIP is an index into Config.VIPs.
	VIP int
	MAC MAC
}

// Node is a member, or a peer that should be one.
type Node struct {
	Address netip.Addr
	Name    string
	Alive   bool
	// Eligible means that its link is up and nothing else on it has a VIP.
	Eligible bool
	// Serving means that it sees a serving backend.
	Serving bool
	Drained bool
	// Faulty means that it lately failed to hold, probe or announce.
	Faulty bool
}

// View is the membership as gossip tells it.
type View struct {
	Self netip.Addr
	// Nodes are in order of succession, and include this one.
	Nodes []Node
	// Partial means that a holder may exist which gossip does not reach.
	Partial bool
}

// MessageKind names a message between machines.
type MessageKind string

// The kinds of message. None of them alone makes a holder let go.
const (
	// Heartbeat says that the sender holds the VIP.
	Heartbeat MessageKind = "heartbeat"
	// Vacated says that it no longer does, so that its successor probes at once.
	Vacated MessageKind = "vacated"
	// Offer asks a successor whether it would take the VIP now.
	Offer MessageKind = "offer"
	// Accept answers an Offer with a one-use token.
	Accept MessageKind = "accept"
	// Grant quotes the token once the address is free.
	Grant MessageKind = "grant"
)

// Message passes between machines. It may be lost, late, repeated or replayed.
type Message struct {
	Kind MessageKind `json:"kind"`
	From netip.Addr  `json:"-"`
	Name string      `json:"name"`
	Boot uint64      `json:"boot"`
	Seq  uint64      `json:"seq"`
	// Term tells a standby which of two holders to name.
	Term uint64 `json:"term,omitempty"`
	MAC  MAC    `json:"mac,omitzero"`
	// HeldFor and Reason are for status.
	HeldFor time.Duration `json:"heldFor,omitempty"`
	Reason  string        `json:"reason,omitempty"`
	// Probes counts the probes that the holder has seen.
	Probes uint64 `json:"probes,omitempty"`
	// VIPs is a digest of the sender's list, which differs while one is being added.
	VIPs uint64 `json:"vips,omitempty"`
	// Contested means that the sender let go because another host has a VIP.
	Contested bool   `json:"contested,omitempty"`
	Nonce     uint64 `json:"nonce,omitempty"`
	Token     uint64 `json:"token,omitempty"`
}
