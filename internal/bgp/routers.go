package bgp

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/netif"
	"github.com/cpvip/cpvip/internal/resolve"
)

// ErrNoAddresses is from RoutersOf, and says nothing about which routers this host has.
var ErrNoAddresses = errors.New("cannot list this host's addresses")

// Router has all that a session cannot change without starting again.
type Router struct {
	Address     netip.AddrPort
	AS, LocalAS uint32
	// Source is unset if the kernel chooses.
	Source   netip.Addr
	Password string
	BFD      bool
	HoldTime time.Duration
}

// String keeps the password out of logs.
func (r Router) String() string {
	if r.Address.Port() == config.BGPPort {
		return r.Address.Addr().String()
	}
	return r.Address.String()
}

// OwnNames looks up the names under `nodes`, and returns those that lead to this host.
func OwnNames(ctx context.Context, cfg *config.Config) (own []string) {
	var names []string
	for _, entry := range cfg.BGP.Routers {
		names = append(names, entry.NodeNames()...)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	local, _ := netif.LocalAddresses()
	found := make(chan string)
	for _, name := range names {
		go func() {
			if !slices.ContainsFunc(resolve.Lookup(ctx, name).Addresses, func(a netip.Addr) bool { return a.IsLoopback() || slices.Contains(local, a) }) {
				name = ""
			}
			found <- name
		}()
	}
	for range names {
		if name := <-found; name != "" {
			own = append(own, name)
		}
	}
	return own
}

// RoutersOf returns the routers of this host, which has the given names. It leaves out those whose
// password cannot be read, and returns that error. Of two entries for one router, the first counts.
func RoutersOf(cfg *config.Config, names []string) (routers []Router, err error) {
	local, err := netif.LocalAddresses()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoAddresses, err)
	}
	local = slices.DeleteFunc(local, func(a netip.Addr) bool { return slices.Contains(cfg.VIPs, a) })
	for _, entry := range cfg.BGP.Routers {
		if !slices.ContainsFunc(names, func(name string) bool { return entry.AppliesTo(name, local) }) ||
			slices.ContainsFunc(routers, func(r Router) bool { return r.Address.Addr() == entry.Address }) {
			continue
		}
		password, unreadable := cfg.Password(entry)
		if unreadable != nil {
			err = unreadable
			continue
		}
		source, _ := netip.ParseAddr(entry.Source)
		routers = append(routers, Router{
			Address: netip.AddrPortFrom(entry.Address, entry.Port), AS: entry.AS, LocalAS: entry.LocalAS,
			Source: source, Password: string(password), BFD: entry.BFD, HoldTime: cfg.BGP.HoldTime,
		})
	}
	return routers, err
}

// RouterFindings reports what is wrong with the results of RoutersOf.
func RouterFindings(routers []Router, err error) []diag.Finding {
	if invalid, ok := errors.AsType[*config.Error](err); ok {
		return []diag.Finding{diag.BGPNoRouter.New("a router's password cannot be used: %s", invalid.Problems[0].Cause).
			WithFix("Correct its `passwordFile`, and run `cpvip reload`.")}
	} else if err != nil {
		return []diag.Finding{diag.BGPNoRouter.FromError(err)}
	} else if len(routers) == 0 {
		return []diag.Finding{diag.BGPNoRouter.New("no entry of bgp.routers applies to this node")}
	}
	return nil
}
