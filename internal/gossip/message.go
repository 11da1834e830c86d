package gossip

import (
	"encoding/json"
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/hashicorp/memberlist"
)

// formatVersion is the version that this release writes. Later versions are read too, and
// unknown fields are ignored, so a change of meaning needs a new field.
const formatVersion = 1

const (
	// textLimit bounds each name, version or reason from a peer.
	textLimit = 200
	// DrainLimit bounds the drain records that a cluster keeps.
	DrainLimit = 4096
)

// Message has only the parts that it needs. Gossip carries Election without reading it.
type Message struct {
	Version  int             `json:"v"`
	From     netip.Addr      `json:"from"`
	Election json.RawMessage `json:"election,omitempty"`
	Request  *Request        `json:"request,omitempty"`
	Reply    *Reply          `json:"reply,omitempty"`
	Drains   []Drain         `json:"drains,omitempty"`
	Clients  *Clients        `json:"clients,omitempty"`
	Roster   []MemberRecord  `json:"roster,omitempty"`
	// Clock is the sender's, in Unix milliseconds. It comes with Roster.
	Clock int64 `json:"clock,omitempty"`
	// Leaving is the Boot of a sender that is stopping on purpose.
	Leaving uint64 `json:"leaving,omitempty"`
	// Relabel is the label that the holder is about to gossip under.
	Relabel netip.Addr `json:"relabel,omitzero"`
}

// Request has either Handover, for a member's election, or Body, for its application.
type Request struct {
	ID       uint64          `json:"id"`
	Handover json.RawMessage `json:"handover,omitempty"`
	Body     []byte          `json:"body,omitempty"`
}

// Reply answers the Request with the same ID.
type Reply struct {
	ID    uint64 `json:"id"`
	Error string `json:"error,omitempty"`
	Body  []byte `json:"body,omitempty"`
}

// Drain is the latest drain or undrain of a host. The highest version wins.
type Drain struct {
	Host    netip.Addr `json:"host"`
	Version int64      `json:"version"`
	Drained bool       `json:"drained"`
}

// Meta is what each member tells the others about itself.
type Meta struct {
	Version    int    `json:"v"`
	Name       string `json:"name"`
	Release    string `json:"release"`
	ConfigHash string `json:"config"`
	// SharedConfigHash covers only the settings that every node must share. The first release does not send it.
	SharedConfigHash string  `json:"shared,omitempty"`
	Boot             uint64  `json:"boot"`
	MAC              [6]byte `json:"mac,omitzero"`
	VIPs             VIPList `json:"vips,omitempty"`
	Eligible         bool    `json:"eligible,omitempty"`
	Faulty           bool    `json:"faulty,omitempty"`
	Unsteady         bool    `json:"unsteady,omitempty"`
	// Serving means that at least one service has a backend. Members with the same Services digest can
	// also read which services have none, and which were unreachable on this node.
	Serving   bool       `json:"serving,omitempty"`
	Services  uint64     `json:"services,omitempty"`
	NoBackend ServiceSet `json:"noBackend,omitzero"`
	Unreached ServiceSet `json:"unreached,omitzero"`
	Holding   bool       `json:"holding,omitempty"`
	// Route says what it announces on a routed network.
	Route string `json:"route,omitempty"`
	// The rest are what the successor has found out about the network, for every node's status.
	ProxyARP      bool `json:"proxyARP,omitempty"`
	ProbesDropped bool `json:"probesDropped,omitempty"`
	Unreachable   bool `json:"unreachable,omitempty"`
}

var errMalformed = errors.New("malformed")

func (m Message) encode() []byte {
	if m.Version = formatVersion; len(m.Roster) > 0 {
		m.Clock = time.Now().UnixMilli()
	}
	payload, _ := json.Marshal(m) // cannot fail, since the raw parts come from json.Marshal too
	return payload
}

func decodeMessage(payload []byte) (Message, error) {
	var m Message
	if json.Unmarshal(payload, &m) != nil || m.Version < 1 || !IsHost(m.From) || len(m.Drains) > DrainLimit || len(m.Roster) > RosterLimit {
		return Message{}, errMalformed
	}
	for _, drain := range m.Drains {
		if !IsHost(drain.Host) {
			return Message{}, errMalformed
		}
	}
	if m.Reply != nil {
		m.Reply.Error = clip(m.Reply.Error, 5*textLimit)
	}
	return m, nil
}

// IsHost reports whether members accept an address as that of a sender or of a drained host.
func IsHost(address netip.Addr) bool {
	return address.IsValid() && address.Zone() == "" && !address.IsUnspecified() && !address.IsMulticast()
}

// encode shortens the texts until they fit, since memberlist panics on more.
func (m Meta) encode() []byte {
	m.Version = formatVersion
	for limit := textLimit; ; limit = limit * 3 / 4 {
		for _, text := range []*string{&m.Name, &m.Release, &m.ConfigHash, &m.SharedConfigHash} {
			*text = clip(*text, limit)
		}
		if payload, _ := json.Marshal(m); len(payload) <= memberlist.MetaMaxSize {
			return payload
		}
		if limit < textLimit/4 {
			m.VIPs = ""
		}
	}
}

func decodeMeta(payload []byte) (Meta, error) {
	var m Meta
	if json.Unmarshal(payload, &m) != nil || m.Version < 1 {
		return Meta{}, errMalformed
	}
	return m, nil
}

// Truncate bounds a name or a reason that came from a peer.
func Truncate(text string) string { return clip(text, textLimit) }

func clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
