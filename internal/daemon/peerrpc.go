package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/daemon/forwarding"
	"github.com/cpvip/cpvip/internal/events"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/internal/traffic"
)

const (
	peerTimeout = time.Second
	// Long lists take a busy member longer. The command has its own limit for events.
	eventsTimeout, listTimeout = 3 * time.Second, 10 * time.Second
)

// peerRequest is what one daemon asks another. It could be replayed, so it changes
// only what the cluster has already agreed to, or takes a lock that soon expires.
type peerRequest struct {
	// Services asks for the daemon's view of the services.
	Services bool `json:"services,omitempty"`
	// Drained asks how many connections these hosts still have, if they are
	// drained. With Reset, those connections are reset.
	Drained []netip.Addr `json:"drained,omitempty"`
	Reset   bool         `json:"reset,omitempty"`
	// Draining asks which services would lose their last serving backend if these hosts were drained.
	Draining []netip.Addr `json:"draining,omitempty"`
	// Lock takes the drain lock for those hosts, under this id. With no hosts, it releases the lock.
	Lock uint64 `json:"lock,omitempty"`
	// Linger asks the holder to keep the VIP for a moment even if it is drained, and how many clients it has.
	Linger bool `json:"linger,omitempty"`
	// Leave ends that moment.
	Leave bool `json:"leave,omitempty"`
	// Local asks which of these addresses are on the daemon's host. An older cpvip replies with none.
	Local []netip.Addr `json:"local,omitempty"`
	// Events are for the daemon to keep. AllEvents asks for its own in return.
	Events    []events.Record `json:"events,omitempty"`
	AllEvents bool            `json:"allEvents,omitempty"`
	// Traffic asks for the last hour's, and List for the open connections.
	Traffic bool             `json:"traffic,omitempty"`
	List    *connectionQuery `json:"list,omitempty"`
	// Forwarding has the sender's report, and asks for the daemon's own.
	Forwarding *forwarding.Request `json:"forwarding,omitempty"`
}

type peerReply struct {
	Services    []status.Service   `json:"services,omitempty"`
	Connections int                `json:"connections,omitempty"`
	Stranded    []string           `json:"stranded,omitempty"`
	Local       []netip.Addr       `json:"local,omitempty"`
	Events      []events.Record    `json:"events,omitempty"`
	Traffic     []traffic.Series   `json:"traffic,omitempty"`
	List        *connectionPage    `json:"list,omitempty"`
	Forwarding  *forwarding.Report `json:"forwarding,omitempty"`
	// The rest come with Stranded. Busy means that another drain has the lock.
	HasLocks bool         `json:"hasLocks,omitempty"`
	Busy     bool         `json:"busy,omitempty"`
	Drained  []netip.Addr `json:"drained,omitempty"`
}

// ask sends a request to a member. The zero address is this node.
func (d *daemon) ask(ctx context.Context, member netip.Addr, q peerRequest) (a peerReply, err error) {
	if !member.IsValid() {
		return d.handleRequest(q), nil
	}
	timeout := peerTimeout
	switch {
	case q.List != nil:
		timeout = listTimeout
	case q.AllEvents:
		timeout = eventsTimeout
	case q.Forwarding != nil && q.Forwarding.Report.List != nil:
		timeout = reportTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, err := json.Marshal(q)
	if err == nil {
		body, err = d.failover.Cluster.Ask(ctx, member, body)
	}
	if err == nil {
		err = json.Unmarshal(body, &a)
	}
	return a, err
}

// askHolder gets no reply if this node is the holder, or the holder cannot be asked.
func (d *daemon) askHolder(ctx context.Context, q peerRequest) (a peerReply, holder string, answered bool) {
	seen := d.snapshot()
	if seen.Holding || !seen.Holder.Alive {
		return peerReply{}, "", false
	}
	a, err := d.ask(ctx, seen.Holder.Address, q)
	return a, seen.Holder.Name, err == nil
}

// otherMembers returns those that are alive.
func (d *daemon) otherMembers() []cluster.Member {
	seen := d.snapshot()
	return slices.DeleteFunc(seen.Members, func(m cluster.Member) bool { return !m.Alive || m.Address == seen.Address })
}

// countConnections adds up the connections on this node and on every live member.
func (d *daemon) countConnections(ctx context.Context, q peerRequest) (connections int, err error) {
	connections = d.handleRequest(q).Connections
	holder := d.snapshot().Holder.Address
	for _, member := range d.otherMembers() {
		a, askErr := d.ask(ctx, member.Address, q)
		connections += a.Connections
		// Only an error from the holder matters: a host that is being drained has often just died.
		if member.Address == holder {
			err = errors.Join(err, askErr)
		}
	}
	return connections, err
}

func (d *daemon) servePeer(_ context.Context, body []byte) ([]byte, error) {
	var q peerRequest
	if err := json.Unmarshal(body, &q); err != nil {
		return nil, fmt.Errorf("%s cannot read the request: %w", d.NodeName, err)
	}
	return json.Marshal(d.handleRequest(q))
}

func (d *daemon) handleRequest(q peerRequest) (a peerReply) {
	if q.Services {
		a.Services, _ = d.serviceStatus()
	}
	if q.Forwarding != nil {
		a.Forwarding = d.forwarder.Answer(*q.Forwarding)
	}
	if q.AllEvents {
		a.Events = d.events.Records()
	}
	d.addEvents(q.Events)
	if q.Traffic {
		a.Traffic = d.traffic.Series()
	}
	if q.List != nil {
		a.List = d.connectionPage(*q.List)
	}
	if len(q.Local) > 0 {
		a.Local = ownAddressesAmong(q.Local)
	}
	if q.Linger || q.Leave {
		a.Connections = d.linger(q.Linger)
	}
	drained := d.handleDrainCheck(q, &a)
	if len(q.Drained) == 0 {
		return a
	}
	asked, drained := d.services.Expand(q.Drained), d.services.Expand(drained)
	matches := func(flow balancer.Flow) bool {
		return slices.Contains(asked, flow.Backend.Addr()) && slices.Contains(drained, flow.Backend.Addr())
	}
	if q.Reset {
		a.Connections = d.balancer.ResetBecause("drained", matches) + d.forwarder.Reset("drained", matches)
		return a
	}
	a.Connections = d.forwarder.Count(matches)
	for _, flow := range d.balancer.Flows() {
		if matches(flow) {
			a.Connections++
		}
	}
	return a
}
