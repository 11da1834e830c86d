// Package config parses and validates the config file. The structs in this file
// declare its keys; keys.go explains their tags.
package config

import (
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/cpvip/cpvip/health"
)

// Config is a valid file with every default filled in.
type Config struct {
	// Path is the file that it was read from.
	Path    string
	Version int `key:"version,custom"`
	// VIPs move together. With none, cpvip is a plain balancer.
	VIPs []netip.Addr `key:"vip,custom,restart" aka:"virtualip"`
	// VIPPrefixes are the VIPs that were written with a prefix length, such as 198.51.100.4/29.
	VIPPrefixes []netip.Prefix
	Interface   string `key:"interface,restart,pernode" as:"interface" aka:"dev iface"`
	// Peers are addresses or names, in failover order.
	Peers []string `key:"peers,custom" aka:"nodes members"`
	// Secrets are those written in the file itself; the first encrypts.
	Secrets       []Secret      `key:"secret,custom" aka:"password token"`
	SecretFile    string        `key:"secretFile,omitempty,unhashed" as:"file"`
	FailoverTime  time.Duration `key:"failoverTime" default:"500ms" min:"100ms" max:"10m"`
	ConflictCheck ConflictCheck `key:"conflictCheck" oneof:"auto neighbor tcp"`
	Steering      Steering      `key:"steering,restart,pernode" oneof:"auto bpf nftables listen"`
	// GossipPort's maximum leaves room for NFTablesPort.
	GossipPort uint16    `key:"gossipPort,restart" default:"7640" min:"1" max:"65533"`
	HTTP       HTTP      `key:"http,custom" aka:"metrics"`
	Log        Log       `key:"log" aka:"logging"`
	Services   []Service `key:"services,custom"`
	// ForgetAfter is how long a member that died, and is not among Peers, counts as missing.
	ForgetAfter time.Duration `key:"forgetAfter" default:"24h" min:"1s" max:"8760h"`
	// Notify is a program and its arguments.
	Notify        []string      `key:"notify,custom,private" aka:"notifymaster hook"`
	NotifyTimeout time.Duration `key:"notifyTimeout" default:"30s" min:"100ms" max:"1h"`
	// The sections BGP and Route are in announce.go.
	Announce Announce `key:"announce,restart" oneof:"neighbor bgp route"`
	BGP      BGP      `key:"bgp,custom"`
	Route    Route    `key:"route,custom"`

	// asWritten maps each resolved relative path back to how it was written,
	// so that the hash does not depend on the file's folder.
	asWritten map[string]string
	// fileSecrets is a pointer because fmt would print an unexported list in the clear.
	fileSecrets *[]Secret
	// passwords has the routers' by file, once they have been read.
	passwords map[string]password
}

// KubeadmCA is where kubeadm keeps the cluster's CA. It is the default for
// checks of port 6443, and the file need not exist.
const KubeadmCA = "/etc/kubernetes/pki/ca.crt"

// APIServerPort is the port of the service that a file without services has.
const APIServerPort = 6443

// The limits of a file.
const (
	MaxVIPs = 16
	// MaxIPv4VIPs is how many one second's ARP budget can announce.
	MaxIPv4VIPs = 4
	MaxPeers    = 64
	MaxServices = 256
	MaxBackends = 1024
	MaxWeight   = 256
)

// ConflictCheck is how a node checks whether the VIP is in use.
type ConflictCheck string

// The values of conflictCheck.
const (
	ConflictAuto     ConflictCheck = "auto"
	ConflictNeighbor ConflictCheck = "neighbor"
	ConflictTCP      ConflictCheck = "tcp"
)

// HTTP says where the read-only routes are served.
type HTTP struct {
	// Listen is empty when the routes are off.
	Listen []netip.AddrPort `key:"listen,custom,shorthand,restart,pernode" aka:"address port bind"`
	// NodePort, unless zero, is also served on the node's own address, which
	// only the running daemon knows.
	NodePort      uint16
	WebConfigFile string `key:"webConfigFile,restart,pernode" as:"file"`
}

// Log says how much is logged, and in what form.
type Log struct {
	Level string `key:"level,shorthand,pernode" oneof:"info debug warn error"`
	// Format "auto" is console on a terminal, and json otherwise.
	Format string `key:"format,restart,pernode" oneof:"auto json console"`
	// Connections logs each client connection when it ends, whatever the level.
	Connections bool `key:"connections,pernode"`
}

// Service is a port or a range, and the backends behind it.
type Service struct {
	Name string    `key:"name" max:"63"`
	Port PortRange `key:"port,custom,shorthand"`
	// Addresses is empty for all local addresses, which needs a file without VIPs.
	Addresses []netip.Addr `key:"address,custom" aka:"bind vip"`
	// Backends is empty for the peers and the members, or with Follow.
	Backends []Backend `key:"backends,custom" aka:"servers"`
	// BackendPort is zero for the port that the client asked for, in a range.
	BackendPort uint16  `key:"backendPort,omitempty" as:"port" aka:"targetport"`
	Balance     Balance `key:"balance" oneof:"leastconn roundrobin source" aka:"algorithm"`
	// ProxyProtocol is the version sent to backends: 1, 2, or 0 for none.
	ProxyProtocol  int           `key:"proxyProtocol" oneof:"off v1 v2"`
	Rebalance      bool          `key:"rebalance"`
	IdleTimeout    time.Duration `key:"idleTimeout" min:"10ms" zero:"never"`
	MaxConnections int           `key:"maxConnections" aka:"maxconn"`
	Check          Check         `key:"check,custom" aka:"healthcheck"`
	// Follow has the HTTP ports of the nodes that list the backends, each as "host:port".
	Follow     []string   `key:"follow,custom"`
	Forwarding Forwarding `key:"forwarding" oneof:"relay local direct" aka:"lbkind forwardingmethod"`
}

// UsesNodes reports whether the backends are this cluster's peers and members.
func (s Service) UsesNodes() bool { return len(s.Backends) == 0 && len(s.Follow) == 0 }

// Balance is how a backend is chosen.
type Balance string

// The values of balance.
const (
	LeastConn  Balance = "leastconn"
	RoundRobin Balance = "roundrobin"
	Source     Balance = "source"
)

// Backend is one entry of a service's list.
type Backend struct {
	// Host is an address or a DNS name.
	Host string `key:"address,custom,shorthand" aka:"host ip"`
	// Port is zero for the port that the client asked for, in a range.
	Port   uint16
	Weight int  `key:"weight" default:"1" min:"1" max:"256"`
	Backup bool `key:"backup"`
}

// Address returns "host:port", or the host alone when the port is the client's.
func (b Backend) Address() string {
	if b.Port == 0 {
		return b.Host
	}
	return net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
}

// CheckType is the protocol of a health check: one of health.Types, or CheckNone.
type CheckType = health.Type

// Values of check.type.
const (
	CheckHTTPS           = health.HTTPS
	CheckHTTP            = health.HTTP
	CheckTLS             = health.TLS
	CheckTCP             = health.TCP
	CheckNone  CheckType = "none"
)

// Check says how a service's backends are checked.
type Check struct {
	Type CheckType `key:"type,custom,shorthand"`
	Path string    `key:"path,omitempty" as:"urlPath" only:"http" aka:"uri url"`
	// Port is zero for the backend's own.
	Port       uint16        `key:"port,omitempty" as:"port"`
	CAFile     string        `key:"caFile,omitempty" as:"file" only:"tls" aka:"ca"`
	ServerName string        `key:"serverName,omitempty" as:"host" only:"tlsOrHTTP" aka:"sni"`
	CertFile   string        `key:"certFile,omitempty" as:"file" only:"tls"`
	KeyFile    string        `key:"keyFile,omitempty" as:"file" only:"tls"`
	TokenFile  string        `key:"tokenFile,omitempty" as:"file" only:"http"`
	Interval   time.Duration `key:"interval" default:"1s" min:"10ms" max:"1h" aka:"inter"`
	Timeout    time.Duration `key:"timeout" default:"1s" min:"10ms" max:"1h"`
	Rise       int           `key:"rise" default:"2" min:"1" max:"1000"`
	Fall       int           `key:"fall" default:"2" min:"1" max:"1000"`
}
