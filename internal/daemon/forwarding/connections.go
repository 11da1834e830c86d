package forwarding

import (
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/direct"
)

// sweepInterval is how often flows without a socket are looked for.
const sweepInterval = 3 * time.Second

func (f *Forwarder) ownFlows() []direct.Flow {
	kernel := f.kernel.Load()
	if kernel == nil {
		return nil
	}
	flows, err := kernel.Flows()
	if err != nil {
		f.options.Logger.Warn("cannot list the direct connections", zap.Error(err))
	}
	return flows
}

func (f *Forwarder) ownFlowsWhere(match func(direct.Flow) bool) []direct.Flow {
	return slices.DeleteFunc(f.ownFlows(), func(flow direct.Flow) bool { return !match(flow) })
}

func connectionsOf(flows []direct.Flow) []direct.Connection {
	connections := make([]direct.Connection, len(flows))
	for i, flow := range flows {
		connections[i] = flow.Connection
	}
	return connections
}

// flowOf names a connection of the node that made a report.
func (r Report) flowOf(c direct.Connection) balancer.Flow {
	e, _ := r.endpoint(c.Destination)
	flow := balancer.Flow{Service: e.Service, Client: c.Client, Destination: c.Destination}
	if len(e.Backend) > 0 {
		flow.Backend = e.Backend[0]
	}
	return flow
}

func (r Report) describe(flow direct.Flow, at time.Time) balancer.Connection {
	return balancer.Connection{Flow: r.flowOf(flow.Connection), Source: flow.Client, Age: at.Sub(flow.Started), BytesSent: flow.Sent, BytesReceived: flow.Received}
}

func (f *Forwarder) ownReport() Report {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.self.report
}

// Connections lists those that match and have a server on this node, without the relay between.
func (f *Forwarder) Connections(match func(balancer.Flow) bool) []balancer.Connection {
	connections, own, now := f.currentLocal(), f.ownReport(), time.Now()
	for _, flow := range f.ownFlows() {
		connections = append(connections, own.describe(flow, now))
	}
	return slices.DeleteFunc(connections, func(c balancer.Connection) bool { return !match(c.Flow) })
}

// Count is the length of Connections. The holder adds the last known flows of the nodes whose daemons do not answer.
func (f *Forwarder) Count(match func(balancer.Flow) bool) int {
	count := len(f.Connections(match))
	f.locked(func() {
		for _, p := range f.unattended() {
			count += len(f.flowsOf(p, match))
		}
	})
	return count
}

// Reset ends the connections that Count counts, and returns their number.
func (f *Forwarder) Reset(reason string, match func(balancer.Flow) bool) (count int) {
	f.Sync()
	own := f.ownReport()
	count = f.reset(reason, connectionsOf(f.ownFlowsWhere(func(flow direct.Flow) bool { return match(own.flowOf(flow.Connection)) })))
	f.locked(func() {
		for _, p := range f.unattended() {
			count += f.abandon(p, f.flowsOf(p, match))
		}
	})
	f.Sync()
	return count
}

// reset ends flows of this node.
func (f *Forwarder) reset(reason string, connections []direct.Connection) int {
	if len(connections) == 0 {
		return 0
	}
	count, untold := f.kernel.Load().Reset(reason, connections)
	f.locked(func() { f.lose(untold) })
	f.stale.Notify()
	return count
}

func (f *Forwarder) sweep() {
	kernel := f.kernel.Load()
	if kernel == nil || time.Now().Before(f.nextSweep) {
		return
	}
	f.nextSweep = time.Now().Add(sweepInterval)
	lost, err := kernel.Sweep()
	if err != nil {
		f.options.Logger.Debug("cannot look for direct connections that have lost their sockets", zap.Error(err))
	}
	relayed := kernel.RelayedClients()
	f.locked(func() {
		f.lose(lost)
		for _, r := range relayed {
			if !slices.Contains(f.relayed, r) {
				f.options.Logger.Warn(fmt.Sprintf("client %s got no direct answer from backend %s of %s, and is relayed for a time", r.Client, r.Backend, r.Service),
					zap.String("code", diag.DirectFallback.Code))
			}
		}
		f.relayed = relayed
	})
}

var endings = map[direct.Ending]balancer.Closed{
	direct.Vanished:     {By: balancer.ByBackend, Reason: "timeout"},
	direct.ClientClosed: {By: balancer.ByClient, Reason: "closed"},
	direct.ClientReset:  {By: balancer.ByClient, Reason: "reset"},
	direct.ServerClosed: {By: balancer.ByBackend, Reason: "closed"},
	direct.ServerReset:  {By: balancer.ByBackend, Reason: "reset"},
}

func (f *Forwarder) logClosed() {
	kernel := f.kernel.Load()
	if kernel == nil {
		return
	}
	own := f.ownReport()
	for _, flow := range kernel.Closed() {
		closed := endings[flow.Ending]
		if flow.Reason != "" {
			closed.By, closed.Reason = balancer.ByBalancer, flow.Reason
		}
		closed.Connection = own.describe(flow.Flow, flow.At)
		f.options.Closed(closed)
	}
}
