package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/cluster/internal/election"
	"github.com/cpvip/cpvip/cluster/internal/membership"
	"github.com/cpvip/cpvip/internal/gossip"
)

// Options are fixed for the life of a Node, apart from its Settings.
type Options struct {
	// Name and Version are shown to the other members.
	Name, Version string
	// VIPs move together. The first also tells this cluster from others.
	VIPs []netip.Addr
	// Port is for gossip, on TCP and UDP, and the same on every node.
	Port uint16
	Seat Seat
	// Routing is nil on a LAN.
	Routing *Routing
	// Logger gets each change at info level or above, as a sentence. It may be nil.
	Logger *zap.Logger
	// Answer, if set, replies to other members' calls of Ask. A request may be a replay.
	Answer func(ctx context.Context, request []byte) ([]byte, error)
	// ClientAnswers, if set, reports whether a client on the LAN still answers on an open connection
	// before ctx ends. If one does, a holder that reaches no peer keeps the VIPs.
	ClientAnswers func(ctx context.Context) bool
	// HostDied, if set, is called on the holder with the address of a member whose host has died, within
	// FailoverTime plus 100 ms. A stalled program, a firewall or a fault of this node's link is no death.
	HostDied func(member netip.Addr)
	Settings
}

// Settings can change while a Node runs.
type Settings struct {
	// Peers are addresses or names, in order of succession, and may include
	// this node. Others are found through the first VIP.
	Peers []string
	// Secrets are shared by the nodes. The first encrypts, and all decrypt.
	Secrets []string
	// FailoverTime is how long the VIPs may be silent when their holder dies.
	FailoverTime time.Duration
	// AskByTCP checks whether a VIP is in use only by connecting to it: on Port, on the
	// ports of Services, and on ServicePort if that is set.
	AskByTCP bool
	// AlsoAskByTCP connects in addition to probing by ARP or NDP. It ignores the answers to probes
	// once the network has been seen to give them itself. It needs Seat.NeighborMAC.
	AlsoAskByTCP bool
	ServicePort  uint16
	// Services are checked through the VIPs by every standby. Set them only if a balancer
	// answers those checks and reports them to Node.Arrived.
	Services []Service
	// BackendPort, if set, is open on the members' own addresses. It is asked when Port does not answer.
	BackendPort uint16
	// ForgetAfter is how long a member that died counts as missing, unless it is among Peers. Zero means a day.
	ForgetAfter time.Duration
	// ConfigHash is shown to the other members.
	ConfigHash string
	// SharedConfigHash, if set, is shown to them too. It is for a hash of only the settings that every node must share.
	SharedConfigHash string
	// RouteLifetime is how long routers may keep the route of a node that has died. It is for Options.Routing.
	RouteLifetime time.Duration
}

func (o Options) check() error {
	if len(o.VIPs) == 0 || o.Port == 0 {
		return errors.New("a cluster needs a VIP and a port")
	}
	if o.Routing != nil && o.Routing.Advertise == nil {
		return errors.New("routing needs Advertise")
	}
	return cmp.Or(o.Seat.check(), o.Settings.check())
}

const minFailoverTime = 100 * time.Millisecond

func (s Settings) check() error {
	switch {
	case len(s.Secrets) == 0:
		return errors.New("a cluster needs a secret")
	case len(s.Services) > gossip.MaxServices:
		return fmt.Errorf("a cluster can have at most %d services", gossip.MaxServices)
	case s.FailoverTime < minFailoverTime:
		return errors.New("the failover time must be at least " + minFailoverTime.String())
	}
	return nil
}

// clone copies the slices, so that the caller can modify its own later.
func (s Settings) clone() Settings {
	s.Peers, s.Secrets = slices.Clone(s.Peers), slices.Clone(s.Secrets)
	s.Services = slices.Clone(s.Services)
	for i := range s.Services {
		s.Services[i].VIPs = slices.Clone(s.Services[i].VIPs)
	}
	return s
}

func (s Settings) forMembership() membership.Settings {
	return membership.Settings{Peers: s.Peers, Secrets: s.Secrets, ForgetAfter: s.ForgetAfter}
}

func (s Settings) forElection(routing *Routing) election.Settings {
	settings := election.Settings{FailoverTime: s.FailoverTime, RouteLifetime: s.RouteLifetime}
	if s.AskByTCP || routing != nil {
		settings.Ask = election.AskByTCP
	} else if s.AlsoAskByTCP {
		settings.Ask = election.AskByBoth
	}
	return settings
}
