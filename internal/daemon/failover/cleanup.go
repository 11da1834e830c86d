package failover

import (
	"errors"
	"fmt"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/direct"
	"github.com/cpvip/cpvip/internal/netif"
	"github.com/cpvip/cpvip/internal/steer"
	"github.com/cpvip/cpvip/vip"
)

// Cleanup removes what a dead daemon left on this host, and with force also a
// VIP that another program left. keepDirect spares direct forwarding. It says what it did, and refuses to act beside a live daemon.
func Cleanup(cfg *config.Config, force, keepDirect bool) (message string, err error) {
	if len(cfg.VIPs) == 0 {
		return "nothing to clean up: the config has no vip", nil
	}
	host, err := vip.Open(hostOptions(cfg))
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, host.Close()) }()

	before, err := netif.ReadState(netif.Options(hostOptions(cfg)))
	if err != nil {
		return "", err
	}
	var hadRoute bool
	if cfg.Announce == config.AnnounceRoute {
		// Before the address, with which the route would go unannounced.
		if hadRoute, err = hostRoutes(cfg).Remove(); err != nil {
			return "", err
		}
	}
	link := host.Link()
	foreign := link.Foreign.IsValid()
	if force && foreign || link.Leased > 0 && !foreign {
		// Clients that reached the local apiserver directly can be reset only while the address is here.
		_ = host.Reset(func(vip.Connection) bool { return true })
	}
	var forwarded bool
	if !keepDirect {
		forwarded, err = direct.Remove(cfg.NFTablesPort(), cfg.VIPs)
	}
	if err := errors.Join(err, host.Release(), steer.RemoveTable(cfg.NFTablesPort())); err != nil {
		return "", err
	}
	switch {
	case foreign && force:
		err := netif.RemoveForeign(netif.Options(hostOptions(cfg)))
		return fmt.Sprintf("removed %s from %s, where another program had put it", link.Foreign, link.ForeignPlace.Interface), err
	case foreign:
		return fmt.Sprintf("left %s on %s alone, since another program put it there: --force removes it", link.Foreign, link.ForeignPlace.Interface), nil
	case link.Leased > 0:
		return "removed the VIP that a dead daemon had left", nil
	case before.HasRouting() || hadRoute:
		return "removed the VIP's routes and rules that a dead daemon had left", nil
	case forwarded:
		return "removed the programs and rules of direct forwarding that a dead daemon had left", nil
	default:
		return "nothing to clean up: the VIP is not on this host", nil
	}
}
