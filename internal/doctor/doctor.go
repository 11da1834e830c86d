// Package doctor examines a node and the path through its VIP, whether or not
// the daemon runs, and says how to fix what it finds. It changes nothing.
package doctor

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/netif"
	"github.com/cpvip/cpvip/internal/resolve"
)

const (
	// timeLimit bounds the whole examination.
	timeLimit = 9 * time.Second
	// daemonTimeout leaves time, after a frozen daemon, to contact the peers.
	daemonTimeout = 3500 * time.Millisecond
	// probeTimeout is how long anything on the network has to answer. It lets
	// one lost SYN be sent again.
	probeTimeout = 2 * time.Second
	// maxProbes is how many probes of one kind run at once.
	maxProbes = 128
)

// Options say what to examine.
type Options struct {
	Config     *config.Config
	Secrets    []config.Secret
	NodeName   string
	SocketPath string
	// Endpoint is where the cluster's clients connect. If it is zero, this
	// node's kubeconfigs are read.
	Endpoint Endpoint
}

// exam holds what the checks share. Slow lookups are functions that run once,
// for whichever check calls them first.
type exam struct {
	Options
	local     []netip.Addr
	daemon    func() daemon
	network   func() (netif.State, error)
	steering  func() (config.Steering, error)
	answering func() []diag.Finding
	peers     func() []peer
	held      func() bool
	processes func() ([]program, error)
	listeners func() ([]listener, error)
	services  func() []service
	routing   func() routing
}

type check struct {
	name     string
	needsVIP bool
	run      func(*exam, context.Context) []diag.Finding
}

var checks = []check{
	{"daemon", false, (*exam).checkDaemon},
	{"privileges", false, (*exam).checkPrivileges},
	{"ports", false, (*exam).checkPorts},
	{"forwarding", true, (*exam).checkForwarding},
	{"rivals", true, (*exam).checkRivals},
	{"address", true, (*exam).checkAddress},
	{"rules", true, (*exam).checkRules},
	{"peers", true, (*exam).checkPeers},
	{"backends", false, (*exam).checkBackends},
	{"endpoint", false, (*exam).checkEndpoint},
	{"kubelet", true, (*exam).checkKubelet},
	{"secrets", false, (*exam).checkSecrets},
	{"limits", false, (*exam).checkLimits},
}

// Examine runs every check at once, and returns within ten seconds.
func Examine(ctx context.Context, options Options) Report {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	x := newExam(ctx, options)

	wanted := slices.DeleteFunc(slices.Clone(checks), func(c check) bool { return c.needsVIP && !x.hasVIP() })
	if x.Config.Routed() {
		wanted = append(wanted, check{"routers", true, (*exam).checkRouters})
	}
	pending := make([]chan []diag.Finding, len(wanted))
	for i, c := range wanted {
		pending[i] = make(chan []diag.Finding, 1)
		go func() {
			// After the time limit, a check would only report its own timeouts.
			if findings := c.run(x, ctx); ctx.Err() == nil {
				pending[i] <- findings
			}
		}()
	}
	report := Report{Node: options.NodeName, Findings: []diag.Finding{}}
	for i, c := range wanted {
		report.add(c.name, await(ctx, c.name, pending[i]))
	}
	report.add("daemon-warnings", x.daemonWarnings(report.Findings))
	if x.Config.Routed() && ctx.Err() == nil {
		report.Routing = x.routing().shown
	}
	return report
}

func await(ctx context.Context, name string, pending <-chan []diag.Finding) []diag.Finding {
	select {
	case findings := <-pending:
		return findings
	case <-ctx.Done():
	}
	if len(pending) > 0 {
		return <-pending
	}
	return []diag.Finding{diag.NotChecked.New("the %s check did not finish in time", name).
		WithSeverity(diag.Warning).WithFix("Run it again. If this repeats, look for a DNS server that does not answer.")}
}

func newExam(ctx context.Context, options Options) *exam {
	x := &exam{Options: options, processes: sync.OnceValues(listProcesses), listeners: sync.OnceValues(listListeners)}
	x.daemon = sync.OnceValue(func() daemon { return findDaemon(ctx, x.SocketPath) })
	x.network = sync.OnceValues(func() (netif.State, error) {
		limited, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		return netif.ReadState(netif.Options{
			Addresses: x.Config.VIPs, Interface: x.Config.Interface, Prefixes: x.Config.VIPPrefixes, Peers: resolve.All(limited, x.Config.Peers),
			Routed: x.Config.Routed(), Routers: x.Config.RouterAddresses(),
		})
	})
	x.steering = sync.OnceValues(x.findSteering)
	x.answering = sync.OnceValue(func() []diag.Finding { return x.askForVIPs(ctx) })
	x.peers = sync.OnceValue(func() []peer { return x.inspectPeers(ctx) })
	x.held = sync.OnceValue(x.findHeld)
	x.services = sync.OnceValue(func() []service { return x.probeServices(ctx) })
	x.routing = sync.OnceValue(func() routing { return x.findRouting(ctx) })
	if !x.Endpoint.IsValid() {
		x.Endpoint = endpointOfNode()
	}
	x.local, _ = netif.LocalAddresses()
	return x
}

func (x *exam) hasVIP() bool { return len(x.Config.VIPs) > 0 }

func (x *exam) isVIP(addr netip.Addr) bool { return slices.Contains(x.Config.VIPs, addr) }

func (x *exam) isLocal(addr netip.Addr) bool {
	return addr.IsLoopback() || slices.Contains(x.local, addr)
}

func unchecked(subject string, err error) []diag.Finding {
	return []diag.Finding{diag.NotChecked.New("%s could not be checked: %v", subject, err)}
}

// bindsAny reports whether the daemon binds a service's port at one of some addresses, instead of steering it.
func (x *exam) bindsAny(s config.Service, addresses []netip.Addr) bool {
	return slices.ContainsFunc(addresses, func(addr netip.Addr) bool { return x.Config.Binds(s, addr) })
}
