package status

import (
	"net/netip"
	"time"
)

// Connection is a client's open connection. It is never served over HTTP.
type Connection struct {
	Client  netip.AddrPort `json:"client"`
	Service string         `json:"service"`
	// Backend is unset while none has answered, and so is Source, which is what the backend sees as its client.
	Backend netip.AddrPort `json:"backend"`
	Source  netip.AddrPort `json:"source"`
	Since   time.Time      `json:"since"`
	// BytesSent went to the backend, and BytesReceived came from it.
	BytesSent     uint64 `json:"bytesSent"`
	BytesReceived uint64 `json:"bytesReceived"`
	// Destination is what the client asked for, and Node the one that relays it, or else the backend's.
	Destination netip.AddrPort `json:"destination"`
	Node        string         `json:"node"`
}

// ConnectionFilter selects connections. A field that is unset matches all of them.
type ConnectionFilter struct {
	Client     netip.Prefix `json:"client,omitzero"`
	ClientPort uint16       `json:"clientPort,omitempty"`
	Service    string       `json:"service,omitempty"`
	// Backend is a name or an address.
	Backend     string `json:"backend,omitempty"`
	BackendPort uint16 `json:"backendPort,omitempty"`
}
