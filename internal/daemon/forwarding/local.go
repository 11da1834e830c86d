package forwarding

import (
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/backends"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/netif"
	"github.com/cpvip/cpvip/internal/sockdiag"
	"github.com/cpvip/cpvip/vip"
)

const (
	// The sockets are listed every localPause plus listPausePerFlow for each, since the kernel walks its whole table for that.
	localPause = 400 * time.Millisecond
	// localWitnesses is how many new clients one poll looks up the route of.
	localWitnesses = 4
)

// localClients watches the connections of the services with local forwarding, which the holder's own servers have.
type localClients struct {
	generation atomic.Uint64

	mu    sync.Mutex
	known map[cluster.Connection]localClient
	next  time.Time
}

type localClient struct {
	balancer.Connection
	// since is when it was first seen.
	since time.Time
}

func (l *localClients) isWatching() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.known) > 0
}

// poll returns what has happened since the last call. A connection stays known if its service is reloaded as another kind.
func (l *localClients) poll(cfg *config.Config, seen view, holding bool, relay *balancer.Balancer, arrived func(cluster.Arrival)) tallies {
	l.mu.Lock()
	defer l.mu.Unlock()
	all, before := tallies{}, l.known
	if !holding || len(before) == 0 && !cfg.Forwards(config.ForwardLocal) {
		l.known = nil
	} else if time.Now().After(l.next) {
		if sockets, err := listSockets(cfg.VIPs); err == nil {
			l.known = l.identify(sockets, cfg, seen, relay)
		}
		l.next = time.Now().Add(localPause + time.Duration(len(l.known))*listPausePerFlow)
	}
	added, witnesses := 0, map[cluster.Arrival]bool{}
	for key, c := range l.known {
		last, wasKnown := before[key]
		tally := balancer.Tally{Open: 1, Sent: c.BytesSent - min(last.BytesSent, c.BytesSent), Received: c.BytesReceived - min(last.BytesReceived, c.BytesReceived)}
		if !wasKnown {
			if tally.Opened, added = 1, added+1; len(witnesses) < localWitnesses && !slices.Contains(cfg.VIPs, key.Remote.Addr()) {
				witnesses[cluster.Arrival{Service: c.Service, VIP: key.Local.Addr(), From: key.Remote.Addr()}] = true
			}
		}
		all.add(c.Service, c.Backend, tally)
	}
	for arrival := range witnesses {
		if isOnLAN(arrival.From, seen.places) {
			arrived(arrival)
		}
	}
	if added > 0 || len(l.known) != len(before) {
		l.generation.Add(1)
	}
	return all
}

func listSockets(vips []netip.Addr) ([]sockdiag.Socket, error) {
	conn, err := sockdiag.Dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.ListOn(vips)
}

func (l *localClients) identify(sockets []sockdiag.Socket, cfg *config.Config, seen view, relay *balancer.Balancer) map[cluster.Connection]localClient {
	relayed, found := map[cluster.Connection]bool{}, map[cluster.Connection]localClient{}
	for _, flow := range relay.Flows() {
		relayed[cluster.Connection{Local: flow.Destination, Remote: flow.Client}] = true
	}
	for _, socket := range sockets {
		key := cluster.Connection{Local: socket.Local, Remote: socket.Remote}
		c, known := l.known[key]
		if !known {
			i := slices.IndexFunc(cfg.Services, func(s config.Service) bool {
				return s.Forwarding == config.ForwardLocal && s.Port.Contains(key.Local.Port()) && slices.Contains(s.Addresses, key.Local.Addr())
			})
			if i < 0 || relayed[key] {
				continue
			}
			c.Flow, c.Source, c.since = balancer.Flow{Service: cfg.Services[i].Name, Client: key.Remote, Destination: key.Local}, key.Remote, time.Now()
		}
		if i := slices.IndexFunc(seen.backends[c.Service], func(b backends.Backend) bool { return b.Own }); i >= 0 {
			c.Backend = seen.backends[c.Service][i].Address
		}
		c.BytesSent, c.BytesReceived = socket.Received, socket.Sent
		found[key] = c
	}
	return found
}

// isOnLAN is false for a client on this host, or in a pod on it, which could connect even if the host were cut off.
func isOnLAN(client netip.Addr, places []vip.Place) bool {
	hop, err := netif.NextHop(client)
	return err == nil && slices.ContainsFunc(places, func(p vip.Place) bool { return slices.Contains(p.Inbound, hop.Interface()) })
}

// LocalClients lists the connections of the services with local forwarding, as last seen. They end when the VIP moves.
func (f *Forwarder) LocalClients() (connections []balancer.Connection) {
	f.local.mu.Lock()
	defer f.local.mu.Unlock()
	for _, c := range f.local.known {
		c.Age = time.Since(c.since)
		connections = append(connections, c.Connection)
	}
	return connections
}

func (f *Forwarder) currentLocal() []balancer.Connection {
	f.local.mu.Lock()
	f.local.next = time.Time{}
	f.local.mu.Unlock()
	f.Sync()
	return f.LocalClients()
}
