package balancer

import (
	"net/netip"
	"slices"
)

// Snapshot holds the balancer's counters at one moment.
type Snapshot struct {
	// Services are in the order given to Configure.
	Services []ServiceSnapshot
	// SplicedBytes were relayed without being copied through this process.
	SplicedBytes uint64
}

// ServiceSnapshot holds one service's counters.
type ServiceSnapshot struct {
	Name        string
	Connections int
	// MaxConnections is the limit in force: the service's own, or what the
	// descriptor limit allows all services together if that is less.
	MaxConnections int
	// Refused counts the refused clients. Every reason is always present:
	// "max-connections", "descriptors", "no-backend", "source-ports" and "loop".
	Refused map[string]uint64
	// UnboundPorts are the ports of a range that something else holds. They
	// are tried again every few seconds.
	UnboundPorts []uint16
	// Backends are in the order given to SetBackends.
	Backends []BackendSnapshot
}

// BackendSnapshot holds one backend's counters.
type BackendSnapshot struct {
	// Address is as given to SetBackends.
	Address          netip.AddrPort
	Connections      int
	ConnectionsTotal uint64
	ConnectFailures  uint64
	// BytesSent went to the backend, and BytesReceived came from it.
	BytesSent, BytesReceived uint64
	// Heard grows whenever the backend sends something to a client that keeps up. That shows that it
	// is alive. BytesReceived does not: it keeps growing while a slow client reads what a dead backend
	// left in the buffers.
	Heard uint64
	// SourcePortsExhausted counts the times that no local port was free to reach it from.
	SourcePortsExhausted uint64
	// Loops counts the times that it was skipped for being this balancer itself.
	Loops uint64
	// Drops counts the clients that it closed at once, without an answer.
	Drops uint64
	// Dropping says that it did so to its last three. It then gets a tenth of
	// its share while another backend serves, until it serves a client.
	Dropping bool
}

// refusal is a reason to refuse a client.
type refusal uint8

const (
	refusedNoBackend refusal = iota
	refusedMaxConnections
	refusedDescriptors
	refusedSourcePorts
	refusedLoop
	refusalCount
)

var refusalNames = [refusalCount]string{"no-backend", "max-connections", "descriptors", "source-ports", "loop"}

// Snapshot reads the counters without stopping the relay.
func (b *Balancer) Snapshot() Snapshot {
	routes := b.routes.Load()
	snapshot := Snapshot{SplicedBytes: b.spliced.Load()}
	capacity := b.descriptors.capacity()
	for _, s := range routes.services {
		view := ServiceSnapshot{
			Name:           s.name,
			Connections:    int(s.open.Load() + s.external.Load()),
			MaxConnections: capacity,
			Refused:        s.refusals(),
			UnboundPorts:   slices.Clone(routes.unbound[s.name]),
		}
		if limit := s.spec.Load().MaxConnections; limit > 0 {
			view.MaxConnections = min(limit, capacity)
		}
		for _, backend := range s.pool.Backends() {
			view.Backends = append(view.Backends, BackendSnapshot{
				Address:              backend.Address,
				Connections:          int(backend.Open.Load()),
				ConnectionsTotal:     backend.Total.Load(),
				ConnectFailures:      backend.Failures.Load(),
				BytesSent:            backend.Sent.Load(),
				BytesReceived:        backend.Received.Load(),
				Heard:                backend.Heard.Load(),
				SourcePortsExhausted: backend.Exhaustions.Load(),
				Loops:                backend.Loops.Load(),
				Drops:                backend.Drops.Load(),
				Dropping:             backend.Dropping(),
			})
		}
		snapshot.Services = append(snapshot.Services, view)
	}
	return snapshot
}

func (s *service) refusals() map[string]uint64 {
	counts := make(map[string]uint64, refusalCount)
	for reason, name := range refusalNames {
		counts[name] = s.refused[reason].Load()
	}
	return counts
}
