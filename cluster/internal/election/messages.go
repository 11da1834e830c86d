package election

import (
	"encoding/json"
	"net/netip"
	"time"

	"github.com/cpvip/cpvip/internal/gossip"
)

// MessageKind names a message between machines.
type MessageKind string

// The kinds of message. On a LAN, no message alone makes a holder release the VIP.
const (
	// Heartbeat says that the sender holds the VIP.
	Heartbeat MessageKind = "heartbeat"
	// VIPReleased says that the sender has released the VIP, so that its successor probes at once.
	VIPReleased MessageKind = "vacated"
	// Offer asks a successor whether it would take the VIP now.
	Offer MessageKind = "offer"
	// Accept answers an Offer with a one-use token.
	Accept MessageKind = "accept"
	// Grant quotes the token once the address is free.
	Grant MessageKind = "grant"
	// Reported tells the holder about VIP checks that did not reach its balancer.
	Reported MessageKind = "report"
	// Restarting tells a node that its daemon keeps restarting.
	Restarting MessageKind = "restarting"
	// Contest tells a holder on a routed network that the sender holds the VIP too.
	Contest MessageKind = "contest"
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
	// Probes counts the probes that the holder has seen, and Announcements those that it has made.
	Probes        uint64 `json:"probes,omitempty"`
	Announcements uint64 `json:"announcements,omitempty"`
	// VIPs is a digest of the sender's list, which differs while one is being added.
	VIPs uint64 `json:"vips,omitempty"`
	// Contested means that the sender released the VIP because another host has it too.
	Contested bool   `json:"contested,omitempty"`
	Nonce     uint64 `json:"nonce,omitempty"`
	Token     uint64 `json:"token,omitempty"`
	// Ticket names the receiver's current state, so that a replay does nothing.
	Ticket Ticket `json:"ticket,omitzero"`
	// Evidence is in the heartbeats of every holder whose balancer can tell a VIP check from a client.
	Evidence *Evidence `json:"evidence,omitempty"`
	Report   *Report   `json:"report,omitempty"`
	// Needs is set in an Offer. So is Has, the sender's VIPs, since its metadata may be from before a restart.
	Needs *Needs         `json:"needs,omitempty"`
	Has   gossip.VIPList `json:"has,omitempty"`
	// Preference is that of the sender's route, in a Contest.
	Preference Preference `json:"preference,omitempty"`
}

// Evidence is what a holder knows about the connections that reach it.
type Evidence struct {
	// Services is the digest of the services that Reach refers to.
	Services uint64 `json:"services"`
	Reach
	// ClientAge is the time since a client last connected, and ContactAge since a client or a peer
	// did. They are zero if that has not happened since the holder took the VIP.
	ClientAge  time.Duration `json:"clientAge,omitempty"`
	ContactAge time.Duration `json:"contactAge,omitempty"`
	// BusyFor is how long clients have been connecting without a pause; zero during one.
	BusyFor time.Duration `json:"busyFor,omitempty"`
}

// Reach says which services accept new connections through the VIP. Nothing is known
// about a service that is in none of the sets.
type Reach struct {
	// Reached means that a standby's check has just arrived.
	Reached ServiceSet `json:"reached,omitzero"`
	// Unreachable means that checks fail, and no client gets in.
	Unreachable ServiceSet `json:"unreachable,omitzero"`
	// Unsure means that checks cannot tell, as behind a firewall that admits only clients.
	Unsure ServiceSet `json:"unsure,omitzero"`
}

// Report tells the holder of a standby's VIP checks that it cannot have seen.
type Report struct {
	Services uint64 `json:"services"`
	// Missed has the paths that failed several times in a row.
	Missed PathSet `json:"missed,omitempty"`
	// MissedFor is how long all of those have been failing.
	MissedFor time.Duration `json:"missedFor,omitempty"`
	// Unsure has those that the standby could not try, or where another program answered.
	Unsure PathSet `json:"unsure,omitempty"`
	// Reached has the local paths that answered.
	Reached PathSet `json:"reached,omitempty"`
}

// Needs are the services for which a successor must have a backend.
type Needs struct {
	Services uint64     `json:"services"`
	Backends ServiceSet `json:"backends"`
	// SteadyRoute excludes a node whose routers have only just returned. They are about to return for the holder too.
	SteadyRoute bool `json:"steadyRoute,omitempty"`
}

// Encode returns the message as gossip carries it.
func (m *Message) Encode() json.RawMessage {
	payload, _ := json.Marshal(m) // no field's type can fail
	return payload
}

// DecodeMessage reads a message that gossip has brought from a node. Unknown fields are ignored.
func DecodeMessage(payload json.RawMessage, from netip.Addr) (*Message, error) {
	m := &Message{From: from}
	if err := json.Unmarshal(payload, m); err != nil {
		return nil, err
	}
	m.Name, m.Reason = gossip.Truncate(m.Name), gossip.Truncate(m.Reason)
	return m, nil
}

// HandoverRequest asks the holder to move the VIP: to the node To, or to the next in line if To is unset.
type HandoverRequest struct {
	Ticket Ticket     `json:"ticket"`
	To     netip.Addr `json:"to,omitzero"`
}
