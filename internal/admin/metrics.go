package admin

import (
	"cmp"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/metrics"
)

func metricsHandler(daemon Daemon, logger *zap.Logger) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		metrics.NewCollector(func() metrics.Snapshot { return snapshotOf(daemon.LocalStatus()) }),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorLog:      zap.NewStdLog(logger),
		ErrorHandling: promhttp.ContinueOnError,
		// A compressor takes about a megabyte, to shrink some 15 kB.
		DisableCompression: true,
	})
}

func snapshotOf(s status.Status) metrics.Snapshot {
	snapshot := metrics.Snapshot{
		Version:         s.Version,
		Health:          string(s.Health()),
		VIPs:            s.VIP,
		Steering:        s.Steering,
		Holding:         s.Role == status.RoleHolder,
		Transitions:     s.Counters.Transitions,
		ClientsWoken:    s.Counters.ClientsWoken,
		GossipDropped:   s.Counters.GossipDropped,
		NeighborDropped: s.Counters.NeighborDropped,
		SplicedBytes:    s.Counters.SplicedBytes,
		LogLinesDropped: s.Counters.LogLinesDropped,
		ConfigHash:      cmp.Or(s.Config.SharedHash, s.Config.Hash),
		ConfigLoaded:    s.Config.Loaded,
		ReloadRefused:   s.Config.ReloadError != "",
		Warnings:        map[string]int{},
	}
	for _, member := range s.Members {
		if member.State == status.MemberAlive {
			snapshot.MembersAlive++
		} else {
			snapshot.MembersMissing++
		}
	}
	for _, warning := range s.Warnings {
		snapshot.Warnings[warning.Code]++
	}
	for _, service := range s.Services {
		snapshot.Services = append(snapshot.Services, serviceOf(service))
	}
	if s.Routing != nil {
		snapshot.Route, snapshot.RouteInUse = s.Routing.Route, s.Routing.Forwarded
		for _, session := range s.Routing.Sessions {
			snapshot.Sessions = append(snapshot.Sessions, sessionOf(session))
		}
	}
	return snapshot
}

func sessionOf(s status.Session) metrics.Session {
	session := metrics.Session{Router: s.Router, Established: s.State == status.SessionEstablished, Announced: len(s.Announced), Drops: s.Drops, InUse: s.Forwarded}
	if s.BFD != "" {
		session.BFDUp = new(s.BFD == status.BFDUp)
	}
	return session
}

func serviceOf(s status.Service) metrics.Service {
	service := metrics.Service{
		Name: s.Name, Connections: s.Connections, MaxConnections: s.MaxConnections, Refused: s.Refused,
		ServedHere: &s.ServedHere, Reachable: s.Reachable,
	}
	for _, b := range s.Backends {
		service.Backends = append(service.Backends, metrics.Backend{
			Address:           b.Address,
			State:             string(b.State),
			Connections:       b.Connections,
			ConnectionsTotal:  b.ConnectionsTotal,
			ConnectFailures:   b.ConnectFailures,
			BytesSent:         b.BytesSent,
			BytesReceived:     b.BytesReceived,
			CertificateStart:  b.CertificateStart,
			CertificateExpiry: b.CertificateExpiry,
			Forwarding:        string(b.Forwarding),
		})
	}
	return service
}
