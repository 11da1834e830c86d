package failover

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/hairpin"
	"github.com/cpvip/cpvip/internal/netif"
)

const (
	// The holder probes every probeInterval, or every restInterval while all probes come back.
	probeInterval = time.Second
	restInterval  = 3 * time.Second
	probeTimeout  = 350 * time.Millisecond
	// awaitInterval is how often a new holder probes before it wakes clients.
	awaitInterval = 30 * time.Millisecond
	// probeMisses in a row outlast the time that routers take to choose a new holder.
	probeMisses = 4
)

// routerProbes find out whether the routers use the holder's route, which BGP never tells. The holder
// gives each router a packet for each VIP, and sees whether it comes back.
type routerProbes struct {
	routers func() []netip.Addr
	changed func()
	wake    async.Signal

	mu      sync.Mutex
	targets []netip.AddrPort
	// misses counts those in a row. It is nil unless this node is the holder.
	misses map[probedPath]int
	// term changes with the holder, so that an old result is dropped.
	term int
}

// probedPath has no router for the host's own gateway.
type probedPath struct{ router, vip netip.Addr }

// configure prefers a service's port, which the routers' filters must pass.
func (p *routerProbes) configure(cfg *config.Config) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.targets = nil
	services := servicesOnVIPs(cfg)
	for _, vip := range cfg.VIPs {
		port := cfg.GossipPort
		for _, service := range slices.Backward(services) {
			if slices.Contains(service.VIPs, vip) {
				port = service.FirstPort
			}
		}
		p.targets = append(p.targets, netip.AddrPortFrom(vip, port))
	}
}

func (p *routerProbes) setActive(active bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if active == (p.misses != nil) {
		return
	}
	if p.misses, p.term = nil, p.term+1; active {
		p.misses = map[probedPath]int{}
		p.wake.Notify()
	}
}

func (p *routerProbes) run(ctx context.Context) {
	for {
		var again <-chan time.Time
		if active, missed := p.round(ctx); missed {
			again = time.After(probeInterval)
		} else if active {
			again = time.After(restInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-p.wake:
		case <-again:
		}
	}
}

// eachPath calls try for each VIP through each router, all at once.
func (p *routerProbes) eachPath(try func(probedPath, hairpin.Probe)) {
	p.mu.Lock()
	targets := p.targets
	p.mu.Unlock()
	routers := p.routers()
	if len(routers) == 0 {
		routers = []netip.Addr{{}}
	}
	var probes sync.WaitGroup
	defer probes.Wait()
	for _, target := range targets {
		for _, router := range routers {
			probe := hairpin.Probe{Via: router, To: target}
			if !router.IsValid() {
				probe.Via = netif.Beside(target.Addr())
			}
			if probe.Via.IsValid() {
				probes.Go(func() { try(probedPath{router, target.Addr()}, probe) })
			}
		}
	}
}

func (p *routerProbes) round(ctx context.Context) (active, missed bool) {
	p.mu.Lock()
	term, active := p.term, p.misses != nil
	p.mu.Unlock()
	if !active {
		return false, false
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	next := map[probedPath]int{}
	p.eachPath(func(path probedPath, probe hairpin.Probe) {
		result := probe.Send(ctx)
		p.mu.Lock()
		defer p.mu.Unlock()
		if result == hairpin.Returned {
			next[path] = 0
		} else if result != hairpin.Unsent {
			next[path], missed = p.misses[path]+1, true
		}
	})
	p.mu.Lock()
	if p.term == term {
		p.misses = next
	}
	p.mu.Unlock()
	p.changed()
	return true, missed
}

// awaitRoutes returns once every router sends the VIPs here, or after probeTimeout.
func (p *routerProbes) awaitRoutes(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	p.eachPath(func(_ probedPath, probe hairpin.Probe) {
		for settled := false; !settled && ctx.Err() == nil; {
			try, cancel := context.WithTimeout(ctx, awaitInterval)
			result := probe.Send(try)
			if settled = result == hairpin.Returned || result == hairpin.Unsent; !settled {
				<-try.Done()
			}
			cancel()
		}
	})
}

// verdict says whether a router sends every VIP here, or with the zero address whether each VIP
// comes through some router. It is nil while that is not known.
func (p *routerProbes) verdict(router netip.Addr) *bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	fewest := map[netip.Addr]int{}
	for path, misses := range p.misses {
		if before, known := fewest[path.vip]; (path.router == router || !router.IsValid()) && (!known || misses < before) {
			fewest[path.vip] = misses
		}
	}
	if len(fewest) == 0 {
		return nil
	}
	if worst := slices.Max(slices.Collect(maps.Values(fewest))); worst == 0 || worst >= probeMisses {
		return new(worst == 0)
	}
	return nil
}

func (p *routerProbes) ignored() bool {
	forwarded := p.verdict(netip.Addr{})
	return forwarded != nil && !*forwarded
}

func (p *routerProbes) findings() (findings []diag.Finding) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for path, misses := range p.misses {
		switch {
		case misses < probeMisses:
		case path.router.IsValid():
			findings = append(findings, diag.RouteFiltered.New(
				"the router %s does not send packets for %s to this node, the holder: it filters the route, or prefers another", path.router, path.vip))
		default:
			findings = append(findings, diag.RouteFiltered.New("this host's gateway does not send packets for %s to this node, the holder", path.vip).
				WithFix("Make the host's BGP daemon announce the route in `route.table`, and the router accept it."))
		}
	}
	slices.SortFunc(findings, func(a, b diag.Finding) int { return strings.Compare(a.Seen, b.Seen) })
	return findings
}
