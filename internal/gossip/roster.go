package gossip

import (
	"math"
	"net/netip"
)

// RosterLimit bounds the member records that a cluster keeps.
const RosterLimit = 128

// MemberRecord is what the cluster remembers of the node at an address. Times are in Unix milliseconds.
type MemberRecord struct {
	Host netip.Addr `json:"host"`
	// Version decides between two records: the higher one has the name, the release and the departure.
	Version int64  `json:"version"`
	Name    string `json:"name"`
	Release string `json:"release"`
	// Departure is empty for a node that is still expected.
	Departure  Departure `json:"departure,omitempty"`
	ReplacedBy string    `json:"replacedBy,omitempty"`
	// Joined is when any member first saw it, and Seen when one last did.
	Joined int64 `json:"joined"`
	Seen   int64 `json:"seen"`
	// Served is when a backend on it last passed a check while it was not alive.
	Served int64 `json:"served,omitempty"`
}

// Departure is why a node is no longer expected.
type Departure string

// The departures.
const (
	Left      Departure = "left"
	Replaced  Departure = "replaced"
	Forgotten Departure = "forgotten"
)

// Valid is false for a record that could never be replaced by a later one, or is about no host.
func (r MemberRecord) Valid() bool {
	return IsHost(r.Host) && r.Version > 0 && r.Version < math.MaxInt64/2 && len(r.Name)+len(r.Release)+len(r.Departure)+len(r.ReplacedBy) <= 4*textLimit
}
