package importer

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/cpvip/cpvip/internal/config"
)

// setup is what the sources do, before it is converted.
type setup struct {
	notes    notes
	vips     []vip
	peers    []peer
	services []service
	hooks    []hook
	// speakers and route are for a routed network.
	speakers []speaker
	route    *config.Route
	// vipSource is where a source shows that it holds an address, readable or not.
	vipSource place
	// hasListeners is set when a source listens on something, importable or not.
	hasListeners bool
	// kubeVIP is where the first kube-vip for a control plane is.
	kubeVIP place
	// distributions has the names of the presets that the sources point to, and where they do.
	distributions map[string]place
	preset        config.Preset
}

type vip struct {
	at      place
	address netip.Addr
	// prefix is a single address if the VIP has no subnet of its own.
	prefix netip.Prefix
	device string
	// election names the addresses that move together.
	election string
}

type peer struct {
	host string
	// priority is zero for a node whose own file is not among the sources.
	priority int
}

// listener is an address and its ports. The zero address is a wildcard.
type listener struct {
	at      place
	address netip.Addr
	ports   config.PortRange
}

// service is what is served on one port or range.
type service struct {
	name string
	// listeners all have the same ports.
	listeners []listener
	pool
	idleTimeout    time.Duration
	maxConnections int
	// implied marks a service that the source does not list: its VIP simply carried the port.
	implied bool
}

func (s service) at() place { return s.listeners[0].at }

func (s service) ports() config.PortRange { return s.listeners[0].ports }

// pool is the backends of a service, and how they are used.
type pool struct {
	backends []backend
	// nodePort, unless zero, makes the nodes themselves the backends.
	nodePort      uint16
	balance       config.Balance
	proxyProtocol int
	check         check
	// hasCheck is set once a server has been given to addCheck.
	hasCheck bool
}

type backend struct {
	at place
	config.Backend
	// portOffset is added to the client's port when Port is zero.
	portOffset int
}

// check has no Type when the source does not set one, and zero for each default.
type check struct {
	at place
	config.Check
	// Where the path, the timeout, the server name and a list of 2xx or 3xx statuses were set.
	pathAt, timeoutAt, nameAt, statusAt place
	// apiserver is set when the source says that the servers are apiservers, whatever their port.
	apiserver bool
}

func (c check) isActive() bool { return c.Type != "" && c.Type != config.CheckNone }

// maxListeners allows for the same services in the files of several nodes.
const maxListeners = 4 * config.MaxServices

var errTooManyServices = fmt.Errorf("the files have more than the limit of %d services; import some of them", config.MaxServices)

// addServices adds one service like template for each port among the listeners.
func (s *setup) addServices(template service, listeners []listener) error {
	var byPort [][]listener
	for _, l := range listeners {
		i := slices.IndexFunc(byPort, func(group []listener) bool { return group[0].ports == l.ports })
		if i < 0 {
			i, byPort = len(byPort), append(byPort, nil)
		}
		if byPort[i] = append(byPort[i], l); len(s.services)+len(byPort) > maxListeners {
			return errTooManyServices
		}
	}
	for _, group := range byPort {
		added := template
		added.listeners = group
		if len(byPort) > 1 {
			added.name += "-" + group[0].ports.String()
		}
		s.services = append(s.services, added)
	}
	return nil
}

func (s *setup) addVIP(at place, word, device, election string) {
	prefix, err := config.ParseVIPPrefix(word)
	if err = cmp.Or(unexpanded(word), err); err != nil {
		s.notes.add(NotImported, at, "a VIP: %v (or pass --vip)", err)
		return
	}
	s.vips = append(s.vips, vip{at, prefix.Addr(), prefix, device, election})
}

func (s *setup) addPeer(at place, word string, priority int) {
	host, err := config.ParseHost(word)
	if err = cmp.Or(unexpanded(word), err); err != nil {
		s.notes.add(NotImported, at, "a peer: %v (or pass --peers)", err)
		return
	}
	s.peers = append(s.peers, peer{host, priority})
}
