package failover

import (
	"context"
	"net/netip"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/cluster"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/hostroute"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/vip"
)

// kernelAnnouncer is `announce: route`. A kernel route carries no preference that every BGP
// daemon would pass on, so only the holder has one.
type kernelAnnouncer struct {
	routes hostroute.Routes
	host   *vip.Host
	logger *zap.Logger
	guard  *hostroute.Guard
	// warned keeps a guard that cannot start from filling the log.
	warned bool
}

func hostRoutes(cfg *config.Config) hostroute.Routes {
	return hostroute.Routes{VIPs: cfg.VIPs, Table: cfg.Route.Table, Protocol: cfg.Route.Protocol}
}

func (k *kernelAnnouncer) announce(preference cluster.Preference) error {
	places := k.host.Link().Places
	if preference == cluster.Withdrawn || len(places) == 0 {
		_, err := k.routes.Remove()
		if err == nil {
			k.guard.Stop()
		}
		return err
	}
	err := k.routes.Add(places[0].Index, places[0].Inbound)
	if !k.guard.Running() {
		var failure error
		if k.guard, failure = hostroute.StartGuard(k.routes); failure != nil && !k.warned {
			k.warned = true
			k.logger.Warn("the VIP's route may outlive a crash", zap.Error(failure))
		}
	}
	return err
}

func (k *kernelAnnouncer) describe(r *status.Routing) {
	r.Table, r.Protocol = k.routes.Table, k.routes.Protocol
}

// The next program could not wait for this one's guard, and starts its own.
func (k *kernelAnnouncer) suspend(*Saved) { k.guard.Stop() }
func (k *kernelAnnouncer) close()         { _ = k.announce(cluster.Withdrawn) }

func (*kernelAnnouncer) run(context.Context)                    {}
func (*kernelAnnouncer) readiness() (tried, failing bool)       { return true, false }
func (*kernelAnnouncer) routers() []netip.Addr                  { return nil }
func (*kernelAnnouncer) findings() []diag.Finding               { return nil }
func (*kernelAnnouncer) prepare(*config.Config) (func(), error) { return func() {}, nil }
