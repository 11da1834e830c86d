package admintest

import (
	"time"

	"github.com/cpvip/cpvip/internal/status"
)

// Cluster returns a healthy cluster of three at the time now, as cp2 sees it.
func Cluster(now time.Time) status.Status {
	s := status.Status{
		Node: "cp2", Version: "0.1.0", Started: now.Add(-72 * time.Hour), Role: status.RoleStandby,
		Holder: "cp1", HolderSince: now.Add(-5 * time.Minute), HolderReason: "cp3 stopped answering",
		VIP: []string{"192.0.2.100"}, Interface: "eth0", Steering: "bpf",
		Config:         status.Config{Path: "/etc/cpvip/cpvip.yaml", Hash: "9f2c41d0", Loaded: now.Add(-time.Hour)},
		ServicesSeenBy: "cp1",
		Services:       []status.Service{{Name: "api", Port: "6443", Connections: 6, MaxConnections: 1000}},
		Events:         []status.Event{{Time: now.Add(-5 * time.Minute), Node: "cp1", Message: "cp1 took the VIP: cp3 stopped answering"}},
	}
	for i, n := range []string{"1", "2", "3"} {
		s.Members = append(s.Members, status.Member{
			Name: "cp" + n, Address: "192.0.2.1" + n, State: status.MemberAlive, Version: s.Version, ConfigHash: s.Config.Hash,
		})
		s.Services[0].Backends = append(s.Services[0].Backends, status.Backend{
			Address: "192.0.2.1" + n + ":6443", Name: "cp" + n, State: status.BackendReady, Since: now.Add(-3 * time.Hour),
			Weight: 1, Connections: i + 1, ConnectionsTotal: 40, BytesSent: 1000, BytesReceived: 9000,
			CertificateStart: now, CertificateExpiry: now.AddDate(1, 0, 0),
		})
	}
	return s
}

// WithText returns s with text in each field that a peer, a backend or a file can fill.
func WithText(s status.Status, text string) status.Status {
	s.Node, s.Version, s.Holder, s.HolderReason = text, text, text, text
	s.Interface, s.Steering, s.ServicesSeenBy, s.VIP = text, text, "by "+text, []string{text}
	s.Members = []status.Member{{Name: text, Address: text, State: status.MemberState(text), Version: text, ConfigHash: text}}
	s.Services = []status.Service{{Name: text, Port: text, Backends: []status.Backend{
		{Address: text, Name: text, State: status.BackendState(text), Reason: text},
	}}}
	s.Events = []status.Event{{Time: s.Started, Node: text, Message: text, AlsoSeenBy: []string{text}}}
	s.Routing = &status.Routing{Route: text, Sessions: []status.Session{{Router: text, State: text, Reason: text, BFD: text, Announced: []string{text}}}}
	s.Warnings = []status.Warning{{Code: text, Message: text}}
	return s
}
