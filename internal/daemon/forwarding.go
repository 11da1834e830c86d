package daemon

import (
	"context"
	"net/netip"
	"time"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/daemon/forwarding"
	"github.com/cpvip/cpvip/internal/status"
)

// reportTimeout leaves time for a long list of flows.
const reportTimeout = 3 * time.Second

func (d *daemon) newForwarder(cfg *config.Config) *forwarding.Forwarder {
	return forwarding.New(forwarding.Options{
		Balancer: d.balancer, Services: d.services, Events: d.eventLog, Logger: d.log.Logger,
		Closed: d.connectionLog.add, Unlogged: d.connectionLog.drop,
		HasPrivatePort: func() bool { return d.failover.Steering() == config.SteeringNFTables },
		Ask: func(ctx context.Context, member netip.Addr, request forwarding.Request) (*forwarding.Report, error) {
			reply, err := d.ask(ctx, member, peerRequest{Forwarding: &request})
			return reply.Forwarding, err
		},
	}, cfg)
}

func (d *daemon) attachForwarder() {
	d.forwarder.Attach(d.failover.Cluster, d.failover.Host(), d.handoff.Forwarding, d.handoff.Failover.Holding)
	d.onClose(func() {
		if d.suspending {
			d.handoff.Forwarding = d.forwarder.Suspend()
		} else {
			d.forwarder.Close()
		}
	})
}

// hostDied has the direct clients uncounted first. The balancer evicts those of only one silent backend in a while, and must not spend that here.
func (d *daemon) hostDied(host netip.Addr) {
	d.forwarder.HostDied(host)
	d.services.HostDied(host)
}

func (d *daemon) serviceStatus() ([]status.Service, []status.Warning) {
	services, warnings := d.services.Status()
	return services, append(warnings, d.forwarder.Describe(services)...)
}
