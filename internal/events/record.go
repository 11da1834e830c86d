// Package events keeps what the nodes of a cluster have seen happen, and merges
// their records so that one thing that happened is one event.
package events

import (
	"net/netip"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Record is one node's account of a change. It is a format between releases, on disk and in gossip.
type Record struct {
	Time    time.Time `json:"time"`
	Node    string    `json:"node"`
	Message string    `json:"message"`
	Topic
	// Initial marks a daemon's first record on a subject, which may only be what it found when it started.
	Initial bool `json:"initial,omitempty"`
}

// Topic lets records be recognised as the same change. A record without one is never merged.
type Topic struct {
	Subject string `json:"subject,omitempty"`
	State   string `json:"state,omitempty"`
	// Firsthand means that the node made the change itself, so that its words are preferred.
	Firsthand bool `json:"firsthand,omitempty"`
}

// The states of a member.
const (
	Joined    = "joined"
	Missing   = "missing"
	Left      = "left"
	Forgotten = "forgotten"
)

// Member is the topic of a member's coming and going.
func Member(name, state string) Topic { return Topic{Subject: "member " + name, State: state} }

// Holder is the topic of the VIP's moving to a node.
func Holder(name string) Topic { return Topic{Subject: "vip", State: name} }

// Release is the topic of a node's giving up the VIP with no successor.
func Release(name string) Topic { return Topic{Subject: "vip", State: "released by " + name} }

// Backend is the topic of a backend's reaching a state.
func Backend(service, backend, state string) Topic {
	return Topic{Subject: "backend " + backend + " of " + service, State: state}
}

// Drain is the topic of a host's being drained or undrained.
func Drain(host netip.Addr, drained bool) Topic {
	return Topic{Subject: "drain " + host.String(), State: map[bool]string{true: "drained", false: "in service"}[drained]}
}

// ByThisNode returns the topic for a change that this node has made.
func (t Topic) ByThisNode() Topic {
	t.Firsthand = true
	return t
}

// Field attaches the topic to a log message. It does not show in the log.
func (t Topic) Field() zap.Field { return zap.Field{Type: zapcore.SkipType, Interface: t} }
