// Package status defines what a daemon reports about itself and its cluster.
// The JSON names are used by scripts: add to them, but never change them.
package status

import (
	"time"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/events"
)

// Status is the cluster as one node sees it.
type Status struct {
	Node    string    `json:"node"`
	Version string    `json:"version"`
	Started time.Time `json:"started"`
	Role    Role      `json:"role"`
	// Holder is empty while no member is known to hold the VIP.
	Holder       string    `json:"holder"`
	HolderSince  time.Time `json:"holderSince,omitzero"`
	HolderReason string    `json:"holderReason,omitempty"`
	// HolderSilent means that the holder's heartbeats do not reach this node.
	HolderSilent bool     `json:"holderSilent,omitempty"`
	VIP          []string `json:"vip"`
	Interface    string   `json:"interface,omitempty"`
	// Steering is "bpf", "nftables", "listen", or "none" without a VIP.
	Steering string `json:"steering"`
	// Probes is "answered" or "dropped" if the network was seen to answer or drop ARP or NDP probes.
	Probes string `json:"probes,omitempty"`
	// Routing is nil on a LAN.
	Routing *Routing `json:"routing,omitempty"`
	// ClientsToWake is how many of the holder's connections a standby would reset if it took over.
	ClientsToWake int      `json:"clientsToWake"`
	Config        Config   `json:"config"`
	Members       []Member `json:"members"`
	// ServicesSeenBy names the node whose view Services gives: the holder,
	// which has the connections, unless it does not answer.
	ServicesSeenBy string    `json:"servicesSeenBy"`
	Services       []Service `json:"services"`
	// Events are the latest changes in the cluster, oldest first.
	Events   []Event   `json:"events"`
	Warnings []Warning `json:"warnings"`
	Counters Counters  `json:"counters"`
}

// Role is a node's part in holding the VIP.
type Role string

// The roles.
const (
	RoleHolder  Role = "holder"
	RoleStandby Role = "standby"
	// RoleBlocked means that something other than a member has the address.
	RoleBlocked Role = "blocked"
	// RoleNone means that the config has no VIP.
	RoleNone Role = "none"
)

// Config describes the config in use.
type Config struct {
	Path string `json:"path"`
	Hash string `json:"hash"`
	// SharedHash leaves out the keys that may differ between nodes.
	SharedHash string    `json:"sharedHash,omitempty"`
	Loaded     time.Time `json:"loaded"`
	// ReloadError is why the last reload was refused; empty if it was not.
	ReloadError string `json:"reloadError,omitempty"`
}

// Member is a node of the cluster, or a peer that should be one.
type Member struct {
	Name       string      `json:"name"`
	Address    string      `json:"address"`
	State      MemberState `json:"state"`
	Version    string      `json:"version"`
	ConfigHash string      `json:"configHash"`
	// SharedConfigHash is the member's Config.SharedHash. Older versions do not send one.
	SharedConfigHash string `json:"sharedConfigHash,omitempty"`
	Drained          bool   `json:"drained"`
	// NoBackend names the services for which it reaches no serving backend.
	NoBackend []string `json:"noBackend,omitempty"`
	// Unreachable names the services that other nodes could not connect to when it held the VIP.
	Unreachable []string `json:"unreachable,omitempty"`
	// Unsteady means that it recently lost its link or kept restarting, so it comes last as holder.
	Unsteady bool `json:"unsteady,omitempty"`
	// LacksVIP has those of this node's VIPs that are not in its config, and ExtraVIP means that it has others.
	LacksVIP []string `json:"lacksVIP,omitempty"`
	ExtraVIP bool     `json:"extraVIP,omitempty"`
	// Route is what it announces on a routed network, such as RouteBackup.
	Route string `json:"route,omitempty"`
}

// MemberState says whether a member answers gossip.
type MemberState string

// The states of a member.
const (
	MemberAlive   MemberState = "alive"
	MemberMissing MemberState = "missing"
)

// Service is a balanced port or range.
type Service struct {
	Name string `json:"name"`
	Port string `json:"port"`
	// Forwarding is as in the config. It is empty in the view of an older release.
	Forwarding     config.Forwarding `json:"forwarding,omitempty"`
	Connections    int               `json:"connections"`
	MaxConnections int               `json:"maxConnections"`
	// Reachable says whether another node could last connect to it through the
	// VIP. It is nil when nobody can tell.
	Reachable *bool `json:"reachable,omitempty"`
	// Unconfirmed means that other nodes should have connected by now, and have neither done so nor failed.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// ServedHere says whether a client would be served if it came to the node that reports.
	ServedHere bool `json:"servedHere"`
	// Refused counts the clients turned away, by reason.
	Refused  map[string]uint64 `json:"refused,omitempty"`
	Backends []Backend         `json:"backends"`
	// Following is nil unless the service takes its backends from a cluster.
	Following *Following `json:"following,omitempty"`
}

// Following says how current a learned list of backends is.
type Following struct {
	// Node gave the latest usable list, at the time Answered. They are unset if none has since the daemon started.
	Node     string    `json:"node,omitempty"`
	Answered time.Time `json:"answered,omitzero"`
	// Failing means that no node gives one now.
	Failing bool `json:"failing"`
}

// Backend is one address behind a service.
type Backend struct {
	Address string `json:"address"`
	// Name is the DNS name or the member that the address came from.
	Name              string       `json:"name,omitempty"`
	State             BackendState `json:"state"`
	Reason            string       `json:"reason"`
	Since             time.Time    `json:"since,omitzero"`
	Weight            int          `json:"weight"`
	Backup            bool         `json:"backup"`
	Connections       int          `json:"connections"`
	ConnectionsTotal  uint64       `json:"connectionsTotal"`
	ConnectFailures   uint64       `json:"connectFailures"`
	BytesSent         uint64       `json:"bytesSent"`
	BytesReceived     uint64       `json:"bytesReceived"`
	CertificateStart  time.Time    `json:"certificateStart,omitzero"`
	CertificateExpiry time.Time    `json:"certificateExpiry,omitzero"`
	// Forwarding says how new clients reach it, if its service is to be forwarded directly. ForwardingReason says why they are relayed.
	Forwarding       config.Forwarding `json:"forwarding,omitempty"`
	ForwardingReason string            `json:"forwardingReason,omitempty"`
}

// BackendState is the result of a backend's health checks, unless it is drained.
type BackendState string

// The states of a backend.
const (
	BackendReady      BackendState = "ready"
	BackendUnverified BackendState = "unverified"
	BackendUnready    BackendState = "unready"
	BackendDown       BackendState = "down"
	BackendDrained    BackendState = "drained"
)

// Serving reports whether a backend in this state normally gets clients.
func (s BackendState) Serving() bool { return s == BackendReady || s == BackendUnverified }

// Event is a change, with its cause.
type Event = events.Event

// Warning is something that an operator should fix. Package diag has the codes.
type Warning struct {
	Code string `json:"code"`
	// Message says what was seen and how to fix it.
	Message string `json:"message"`
	// Fix is the fix alone. If it is empty, the catalogue's applies.
	Fix string `json:"fix,omitempty"`
}

// WarningOf returns the warning that reports a finding.
func WarningOf(f diag.Finding) Warning {
	return Warning{Code: f.Code, Message: f.Message(), Fix: f.Fix}
}

// Counters are this node's own totals since it started.
type Counters struct {
	// Transitions counts each time that this node took or released the VIP.
	Transitions  uint64 `json:"transitions"`
	ClientsWoken uint64 `json:"clientsWoken"`
	SplicedBytes uint64 `json:"splicedBytes"`
	// LogLinesDropped counts the lines that the log's reader was too slow for.
	LogLinesDropped uint64 `json:"logLinesDropped"`
	// GossipDropped and NeighborDropped count unusable input, by reason.
	GossipDropped   map[string]uint64 `json:"gossipDropped,omitempty"`
	NeighborDropped map[string]uint64 `json:"neighborDropped,omitempty"`
}
