package services

import (
	"cmp"
	"net/netip"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/health"
	"github.com/cpvip/cpvip/internal/backends"
	"github.com/cpvip/cpvip/internal/status"
)

var statusStates = map[health.State]status.BackendState{
	health.Unknown:    status.BackendUnready,
	health.Ready:      status.BackendReady,
	health.Unverified: status.BackendUnverified,
	health.Unready:    status.BackendUnready,
	health.Refusing:   status.BackendDown,
	health.Silent:     status.BackendDown,
}

// Status returns this node's view of the services, and the warnings about them.
func (s *Set) Status() ([]status.Service, []status.Warning) {
	s.mu.Lock()
	defer s.mu.Unlock()
	snapshot := s.balancer.Snapshot()
	warnings := s.counters.update(snapshot, s.logger)
	views := make([]status.Service, len(s.services))
	for i, svc := range s.services {
		views[i] = svc.view(snapshot.Services[i])
		warnings = append(warnings, svc.warnings...)
	}
	return views, warnings
}

func (svc *service) view(counted balancer.ServiceSnapshot) status.Service {
	view := status.Service{
		Name:           svc.Name,
		Port:           svc.Port.String(),
		Forwarding:     svc.Forwarding,
		Connections:    counted.Connections,
		MaxConnections: counted.MaxConnections,
		Refused:        counted.Refused,
		Following:      svc.followView(),
	}
	counters := make(map[netip.AddrPort]balancer.BackendSnapshot, len(counted.Backends))
	for _, b := range counted.Backends {
		counters[b.Address] = b
	}
	for _, b := range svc.list.Backends {
		view.Backends = append(view.Backends, backendView(b, counters))
	}
	addUnused := func(address, reason string, weight int, backup bool) {
		view.Backends = append(view.Backends, status.Backend{Address: address, State: status.BackendDown, Reason: reason, Weight: weight, Backup: backup})
	}
	for _, name := range svc.list.Unresolved {
		if name.Pending() {
			addUnused(name.Entry.Address(), "not resolved yet", name.Entry.Weight, name.Entry.Backup)
		} else if len(name.Addresses) == 0 {
			addUnused(name.Entry.Address(), name.Err.Error(), name.Entry.Weight, name.Entry.Backup)
		}
	}
	for _, b := range svc.list.Loops {
		addUnused(backends.FormatAddress(b.Address), "it is cpvip's own listener", b.Weight, b.Backup)
	}
	return view
}

func backendView(b backends.Backend, counters map[netip.AddrPort]balancer.BackendSnapshot) status.Backend {
	view := status.Backend{
		Address: backends.FormatAddress(b.Address),
		Name:    b.Name(),
		State:   statusStates[b.Report.State],
		Reason:  cmp.Or(b.Report.Reason, fallbackReason(b)),
		Since:   b.Report.Since,
		Weight:  b.Weight,
		Backup:  b.Backup,
	}
	for _, path := range b.Paths {
		counted := counters[path.Address]
		view.Connections += counted.Connections
		view.ConnectionsTotal += counted.ConnectionsTotal
		view.ConnectFailures += counted.ConnectFailures
		view.BytesSent += counted.BytesSent
		view.BytesReceived += counted.BytesReceived
	}
	if b.Report.Certificate != nil {
		view.CertificateStart, view.CertificateExpiry = b.Report.Certificate.NotBefore, b.Report.Certificate.NotAfter
	}
	if counters[b.Address].Dropping && view.Reason == "" {
		view.Reason = dropsClients
	}
	if b.Drained {
		// An operator needs to see the result of the health checks before undraining it.
		reason := view.Reason
		view.Reason = "otherwise " + string(view.State)
		if reason != "" {
			view.Reason += ": " + reason
		}
		view.State = status.BackendDrained
	}
	return view
}

// FirstRemoteBackend returns the first backend that is not on loopback, or the zero Addr.
// Health checks do not change it, since the address of the HTTP port follows it.
func (s *Set) FirstRemoteBackend() netip.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, svc := range s.services {
		for _, target := range svc.list.Targets() {
			if address := target.Address.Addr(); !address.IsLoopback() {
				return address
			}
		}
	}
	return netip.Addr{}
}
