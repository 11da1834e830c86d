package direct

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/sockdiag"
)

// quietTime is how long a flow's client must have been silent before Sweep looks for its socket.
const quietTime = 2 * time.Second

// Connection is a client and the endpoint that it asked for.
type Connection struct{ Client, Destination netip.AddrPort }

// Flow is a connection to this node's own server. It is a format between releases.
type Flow struct {
	Connection
	// Active is when data last passed.
	Started, Active time.Time
	// Sent went to the server, and Received came from it.
	Sent, Received uint64
}

// Ending says which side ended a flow first, and how. The values are those of bpf/maps.h.
type Ending uint8

// The endings. A flow is Vanished if its socket went without a packet, or was reset from here.
const (
	Vanished Ending = iota
	ClientClosed
	ClientReset
	ServerClosed
	ServerReset
)

// Closed is a flow that has ended.
type Closed struct {
	Flow
	At     time.Time
	Ending Ending
	// Reason is what was given to Reset, if that ended it.
	Reason string
}

// entry is a flow as the kernel has it.
type entry struct {
	key bpfFlowKey
	bpfFlow
	Connection
	server netip.AddrPort
}

// clock converts between the programs' times and Go's.
type clock struct {
	now    time.Time
	kernel uint64
}

func newClock() clock { return clock{time.Now(), after(0)} }

func (c clock) time(kernel uint64) time.Time { return c.now.Add(time.Duration(kernel - c.kernel)) }

func (c clock) flow(connection Connection, f bpfFlow) Flow {
	return Flow{Connection: connection, Started: c.time(f.Started), Active: c.time(f.Active), Sent: f.Sent, Received: f.Received}
}

// each visits a map's entries in batches. Reading them one by one would start again whenever one is deleted.
func each[K, V any](m *ebpf.Map, visit func(K, V)) error {
	const batch = 256
	keys, values := make([]K, batch), make([]V, batch)
	for cursor := new(ebpf.MapBatchCursor); ; {
		count, err := m.BatchLookup(cursor, keys, values, nil)
		for i := range count {
			visit(keys[i], values[i])
		}
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (k *Kernel) view() *tables {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.tables.view()
}

func (k *Kernel) entries() (entries []entry, err error) {
	t := k.view()
	err = each(k.objects.Flows, func(key bpfFlowKey, flow bpfFlow) {
		entries = append(entries, entry{key, flow, t.connectionOf(key), t.byID[key.Endpoint].Server})
	})
	return entries, err
}

// Flows lists the open ones, in no order.
func (k *Kernel) Flows() ([]Flow, error) {
	entries, err := k.entries()
	flows, clock := make([]Flow, len(entries)), newClock()
	for i, e := range entries {
		flows[i] = clock.flow(e.Connection, e.bpfFlow)
	}
	return flows, err
}

// Closed returns the flows that have ended since the last call, while State.Logging was set.
func (k *Kernel) Closed() []Closed {
	k.mu.Lock()
	closed, t := k.ended, k.tables.view()
	k.ended = nil
	k.mu.Unlock()
	clock := newClock()
	var record bpfClosed
	for range k.objects.Closed.MaxEntries() {
		if k.objects.Closed.LookupAndDelete(nil, &record) != nil {
			break
		}
		closed = append(closed, Closed{Flow: clock.flow(t.connectionOf(record.Key), record.Flow), At: clock.time(record.At), Ending: Ending(record.Flow.Ending)})
	}
	return closed
}

// Reset ends some flows. It returns how many were open, and those whose clients it could not tell.
func (k *Kernel) Reset(reason string, connections []Connection) (count int, untold []Connection) {
	t := k.view()
	_ = withSockets(func(s sockets) error { // without a descriptor nothing is reset, and the caller tries again
		for _, c := range connections {
			key, _ := t.keyOf(c)
			if !k.remove(key, c, reason) {
				continue
			}
			count++
			if socket, err := s.socketOf(c, t.byID[key.Endpoint].Server); err != nil || s.Abort(socket) != nil {
				untold = append(untold, c)
			}
		}
		return nil
	})
	return count, untold
}

// remove reports whether the flow was still there.
func (k *Kernel) remove(key bpfFlowKey, c Connection, reason string) bool {
	var flow bpfFlow
	if k.objects.Flows.LookupAndDelete(&key, &flow) != nil {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.adopted[key.Endpoint]--
	if clock := newClock(); k.settings.Logging != 0 {
		k.ended = append(k.ended, Closed{Flow: clock.flow(c, flow), At: clock.now, Ending: Ending(flow.Ending), Reason: reason})
	}
	return true
}

// Sweep removes the flows whose sockets have gone unseen, and returns those whose clients may still
// wait. Call it every few seconds.
func (k *Kernel) Sweep() (lost []Connection, err error) {
	entries, err := k.entries()
	quietSince := after(-quietTime)
	if entries = slices.DeleteFunc(entries, func(e entry) bool { return e.Heard > quietSince }); len(entries) == 0 {
		return nil, err
	}
	err = withSockets(func(s sockets) error {
		listed, err := s.List(sockdiag.Connected, k.view().isServer)
		alive := make(map[tuple]bool, len(listed))
		for _, socket := range listed {
			alive[tuple{socket.Local, socket.Remote}] = true
		}
		for _, e := range entries {
			if alive[tuple{e.server, e.Client}] {
				continue
			}
			if _, err := s.socketOf(e.Connection, e.server); errors.Is(err, unix.ENOENT) && k.remove(e.key, e.Connection, "") && e.ServerClosed == 0 {
				lost = append(lost, e.Connection)
			}
		}
		return err
	})
	return lost, err
}

func (t *tables) isServer(local netip.AddrPort) bool {
	for _, e := range t.byID {
		if e.Server == local {
			return true
		}
	}
	return false
}

// adopt adds the flows that the kernel carries and the programs do not know. It needs mu.
func (k *Kernel) adopt() error {
	clock, started := newClock(), map[Connection]time.Time{}
	for _, flow := range k.inherited {
		started[flow.Connection] = flow.Started
	}
	k.inherited = nil
	// Whatever its server was, since the config may have changed.
	return withSockets(func(s sockets) error {
		return s.eachTranslated(func(local netip.AddrPort) bool { return !local.Addr().IsLoopback() }, func(c Connection, socket sockdiag.Socket) error {
			key, ok := k.tables.keyOf(c)
			flow := bpfFlow{Started: clock.kernel, Active: clock.kernel, Sent: socket.Received, Received: socket.Sent}
			if since, known := started[c]; known {
				flow.Started -= uint64(clock.now.Sub(since))
			}
			if ok && k.objects.Flows.Update(&key, &flow, ebpf.UpdateNoExist) == nil {
				k.adopted[key.Endpoint]++
			}
			return nil
		})
	})
}

// Totals are an endpoint's flows to this node's own server.
type Totals struct {
	Open int
	// The rest count since the last call of Kernel.Totals. Heard grows when the server sends to a
	// client that keeps up. Unlogged flows have ended while Closed had no room for them.
	// Dropped ones were closed by the server at once, without an answer.
	Opened, Sent, Received, Heard, Unlogged, Dropped uint64
}

// Totals returns those of each endpoint. While they add up to MaxFlows, new flows are refused.
func (k *Kernel) Totals() map[netip.AddrPort]Totals {
	k.mu.Lock()
	defer k.mu.Unlock()
	all, open := map[netip.AddrPort]Totals{}, 0
	for id, e := range k.tables.byID {
		var cores []bpfTotals
		if k.objects.Totals.Lookup(uint32(id), &cores) != nil {
			continue
		}
		var now bpfTotals
		for _, c := range cores {
			now.Opened, now.Closed, now.Sent, now.Received = now.Opened+c.Opened, now.Closed+c.Closed, now.Sent+c.Sent, now.Received+c.Received
			now.Heard, now.Unlogged, now.Dropped = now.Heard+c.Heard, now.Unlogged+c.Unlogged, now.Dropped+c.Dropped
		}
		last := k.totals[id]
		k.totals[id] = now
		all[e.Address] = Totals{
			Open: max(int(now.Opened-now.Closed)+k.adopted[id], 0), Opened: now.Opened - last.Opened, Dropped: now.Dropped - last.Dropped,
			Sent: now.Sent - last.Sent, Received: now.Received - last.Received, Heard: now.Heard - last.Heard, Unlogged: now.Unlogged - last.Unlogged,
		}
		open += all[e.Address].Open
	}
	k.settings.Full = bit(open >= MaxFlows)
	return all
}
