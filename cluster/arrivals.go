package cluster

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/cpvip/cpvip/cluster/internal/election"
)

// clientMemory is how many recent clients' hosts a holder remembers for its connectivity check.
const clientMemory = 3

// Arrival is a connection that another host on the LAN has made to one of Settings.Services.
type Arrival struct {
	// Service may be empty. The client's host is then only remembered as one that should answer.
	Service   string
	VIP, From netip.Addr
	// Check means that it was a standby's VIP check, which package balancer recognizes and answers.
	Check bool
}

// arrivalLog keeps the latest time of each kind of arrival for the election's loop.
type arrivalLog struct {
	mu      sync.Mutex
	latest  map[Arrival]election.Time
	clients []netip.Addr
}

// Arrived tells the election that connections reach this node. Report every VIP check, and
// clients either as they come or ten times a second. It never blocks.
func (n *Node) Arrived(arrival Arrival) {
	log := &n.arrivals
	log.mu.Lock()
	defer log.mu.Unlock()
	if !arrival.Check && !slices.Contains(log.clients, arrival.From) {
		log.clients = append(log.clients[max(0, len(log.clients)+1-clientMemory):], arrival.From)
	}
	if log.latest == nil {
		log.latest = map[Arrival]election.Time{}
	}
	arrival.From = netip.Addr{}
	log.latest[arrival] = clock()
}

func (log *arrivalLog) recentClients() []netip.Addr {
	log.mu.Lock()
	defer log.mu.Unlock()
	return slices.Clone(log.clients)
}

// take returns the arrivals since the last call.
func (log *arrivalLog) take(c *catalog) (arrivals []election.Arrival) {
	log.mu.Lock()
	defer log.mu.Unlock()
	for arrival, at := range log.latest {
		if path := slices.IndexFunc(c.targets, func(t *target) bool { return t.Name == arrival.Service && t.vip == arrival.VIP }); path >= 0 {
			arrivals = append(arrivals, election.Arrival{At: at, Path: path, Check: arrival.Check})
		}
	}
	clear(log.latest)
	return arrivals
}
