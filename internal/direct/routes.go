package direct

import (
	"net/netip"
	"slices"
	"time"
)

// As in bpf/holder.h.
const (
	failureLimit  = 2
	failureMemory = 5 * time.Minute
)

// Usage is what this node has done with a Choice. Only the changes in its numbers mean anything.
type Usage struct {
	// Load rises when a client is given to it, and falls when that client closes.
	Load int32
	// Handshakes counts the clients that reached it directly, and Failures those that had to be relayed instead.
	Handshakes, Failures uint64
	// Latest is the last of those that reached it.
	Latest Connection
}

// Usage returns false for a backend that is not a Choice.
func (k *Kernel) Usage(service string, backend netip.AddrPort) (Usage, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	s := slices.Index(k.tables.serviceSlots, service)
	if s < 0 {
		return Usage{}, false
	}
	var u bpfUsage
	i := slices.Index(k.tables.choiceSlots[s], backend)
	if i < 0 || k.objects.Usages.Lookup(uint32(s*MaxChoices+i), &u) != nil {
		return Usage{}, false
	}
	return Usage{Load: u.Load, Handshakes: u.Handshakes, Failures: u.Failures, Latest: k.tables.connectionOf(u.Client)}, true
}

// Chosen returns the backend that was chosen for a client that was then left to the relay, if one
// was. It never waits.
func (k *Kernel) Chosen(c Connection) netip.AddrPort {
	if !k.mu.TryLock() {
		return netip.AddrPort{}
	}
	defer k.mu.Unlock()
	var route bpfRoute
	key, ok := k.tables.keyOf(c)
	if !ok || k.objects.Routes.Lookup(&key, &route) != nil || route.Chosen == 0 {
		return netip.AddrPort{}
	}
	_, backend := k.tables.choiceAt(uint32(k.tables.endpoints[uint32(key.Endpoint)].Service)*MaxChoices + uint32(route.Choice))
	return backend
}

func (t *tables) choiceAt(index uint32) (service string, backend netip.AddrPort) {
	s, i := int(index/MaxChoices), int(index%MaxChoices)
	if s >= len(t.serviceSlots) || i >= len(t.choiceSlots[s]) {
		return "", netip.AddrPort{}
	}
	return t.serviceSlots[s], t.choiceSlots[s][i]
}

// SentTo returns the open flows that this node has sent to another.
func (k *Kernel) SentTo(node netip.Addr) (sent []Connection) {
	k.mu.Lock()
	t, slot, epoch := k.tables.view(), slices.Index(k.tables.nodeSlots, node), k.settings.Epoch
	k.mu.Unlock()
	if slot < 0 {
		return nil
	}
	_ = each(k.objects.Routes, func(key bpfFlowKey, r bpfRoute) { // that node's own list has most of them too
		if r.Epoch == epoch && r.Nodes == 1<<slot && r.Ended == 0 && r.Opening == 0 {
			sent = append(sent, t.connectionOf(key))
		}
	})
	return sent
}

// WithoutEnded removes the connections whose clients this node has seen close them, as the holder.
func (k *Kernel) WithoutEnded(connections []Connection) []Connection {
	k.mu.Lock()
	t, epoch := k.tables.view(), k.settings.Epoch
	k.mu.Unlock()
	return slices.DeleteFunc(connections, func(c Connection) bool {
		var route bpfRoute
		key, ok := t.keyOf(c)
		return ok && k.objects.Routes.Lookup(&key, &route) == nil && route.Epoch == epoch && route.Ended != 0
	})
}

// Disown has the next packet of each connection reset, unless one of some nodes claims it. Give those that will answer.
func (k *Kernel) Disown(connections []Connection, ask []netip.Addr) {
	k.mu.Lock()
	t, route := k.tables.view(), bpfRoute{Epoch: k.settings.Epoch, Searched: 1}
	for slot, node := range k.tables.nodeSlots {
		route.Nodes |= uint64(bit(slices.Contains(ask, node))) << slot & k.settings.Candidates
	}
	k.mu.Unlock()
	for _, c := range connections {
		var known bpfRoute
		key, ok := t.keyOf(c)
		// A route to this host may be a new connection's, from the same port.
		if ok && (k.objects.Routes.Lookup(&key, &known) != nil || known.Epoch != route.Epoch || known.Nodes != 0) {
			_ = k.objects.Routes.Put(&key, &route) // without it, every node is asked
			_ = k.objects.Handshakes.Delete(&key)  // a failed one would have the SYN-ACK dropped
		}
	}
}

// RelayedClient is a host whose connections to a backend got no answer, so that it is relayed for a time.
type RelayedClient struct {
	Client  netip.Addr
	Service string
	Backend netip.AddrPort
}

// RelayedClients lists them, in no order.
func (k *Kernel) RelayedClients() (relayed []RelayedClient) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := after(0)
	_ = each(k.objects.Clients, func(key bpfClientKey, c bpfClient) { // a partial list is still true
		if service, backend := k.tables.choiceAt(key.Choice); backend.IsValid() && c.Failures >= failureLimit && time.Duration(now-c.FailedAt) < failureMemory {
			relayed = append(relayed, RelayedClient{key.Client.addr(), service, backend})
		}
	})
	return relayed
}
