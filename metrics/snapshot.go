// Package metrics turns a snapshot of a node into cpvip's Prometheus metrics.
//
// A program that embeds some of cpvip's packages fills in the parts of a
// [Snapshot] that it has, and gets the names that cpvip's alert rules and
// dashboard expect. Nothing is counted here: each scrape asks for a snapshot.
package metrics

import "time"

// Snapshot is one node's own view, at one moment. Totals run from its start.
type Snapshot struct {
	Version string
	// Health is "healthy", "degraded" or "down"; empty if it is not known.
	Health string
	// VIPs are the addresses that the node may hold; none for a plain balancer.
	VIPs []string
	// Steering is how their traffic reaches the balancer, such as "bpf".
	Steering string
	Holding  bool
	// Transitions counts the times that the node took or released the VIPs.
	Transitions uint64
	// ClientsWoken counts the clients of a dead holder that were told to reconnect.
	ClientsWoken uint64

	// Route is "preferred", "backup", "none" or "failing" on a routed network, and empty on a LAN.
	Route string
	// RouteInUse says whether routers send the VIPs' packets to this node. It is nil if that is not known.
	RouteInUse *bool
	// Sessions have distinct routers.
	Sessions []Session

	// MembersAlive includes this node.
	MembersAlive, MembersMissing int
	// GossipDropped and NeighborDropped count unusable packets, by reason.
	GossipDropped, NeighborDropped map[string]uint64

	ConfigHash    string
	ConfigLoaded  time.Time
	ReloadRefused bool
	// Warnings counts the active warnings, by code.
	Warnings map[string]int

	SplicedBytes uint64
	// LogLinesDropped counts the lines that the log's reader was too slow for.
	LogLinesDropped uint64
	// Services have distinct names.
	Services []Service
}

// Session is a BGP session with a router.
type Session struct {
	Router      string
	Established bool
	// Announced counts the routes that the router has been sent.
	Announced int
	// Drops counts the times that it was established and ended.
	Drops uint64
	// BFDUp is nil without BFD. InUse is as Snapshot.RouteInUse, for this router.
	BFDUp, InUse *bool
}

// Service is a balanced port or range.
type Service struct {
	Name        string
	Connections int
	// MaxConnections is zero if there is none.
	MaxConnections int
	// ServedHere says whether a client would be served if it came to this node, and
	// Reachable whether other nodes can connect through the VIP. Each is nil if it is not known.
	ServedHere, Reachable *bool
	// Refused counts the refused clients, by reason.
	Refused map[string]uint64
	// Backends have distinct addresses.
	Backends []Backend
}

// Backend is one address behind a service.
type Backend struct {
	Address string
	// State is "ready", "unverified", "unready", "down" or "drained".
	State            string
	Connections      int
	ConnectionsTotal uint64
	ConnectFailures  uint64
	// BytesSent went to the backend, and BytesReceived came from it.
	BytesSent, BytesReceived uint64
	// CertificateStart and CertificateExpiry are zero if no certificate has been seen.
	CertificateStart, CertificateExpiry time.Time
	// Forwarding is "direct" or "relay" if its service is to be forwarded directly, and otherwise empty.
	Forwarding string
}
