// Package follow lets a balancer take its backends from a cluster of cpvip nodes. It has both
// sides of GET /backends. That route is not authenticated, so an answer is checked before it is used.
package follow

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/cpvip/cpvip/internal/config"
)

// Route is where a node serves its Listing.
const Route = "/backends"

// Listing is a node's answer. It is a format between releases.
type Listing struct {
	// Nodes are the cluster's members, any of which can be asked.
	Nodes    []netip.Addr `json:"nodes"`
	Services []Service    `json:"services"`
}

// Service is one of the node's services.
type Service struct {
	Name     string    `json:"name"`
	Port     string    `json:"port"`
	Backends []Backend `json:"backends"`
}

// Backend is one server. Its port is zero for the port that the client asked for, in a range.
type Backend struct {
	Host    netip.Addr `json:"host"`
	Port    uint16     `json:"port,omitempty"`
	Weight  int        `json:"weight"`
	Backup  bool       `json:"backup,omitempty"`
	Drained bool       `json:"drained,omitempty"`
}

func (b Backend) isAt(other Backend) bool { return b.Host == other.Host && b.Port == other.Port }

// backendsFor returns the backends for a service, or why the listing cannot be used for it. local means that it came over loopback.
func (l Listing) backendsFor(own config.Service, local bool) ([]Backend, error) {
	service, found := l.match(own)
	if !found {
		return nil, fmt.Errorf("it has no service named %s, or with backends on port %s", own.Name, backendPort(own))
	}
	backends := slices.Clone(service.Backends)
	for i := range backends {
		// The check would then verify one port, and the answer could send the clients to any other.
		if own.Check.Port != 0 || backends[i].Port == 0 {
			backends[i].Port = own.BackendPort
		}
	}
	if len(l.Nodes) > config.MaxPeers || slices.ContainsFunc(l.Nodes, func(node netip.Addr) bool { return !isMachine(node, local) }) {
		return nil, errors.New("its list of nodes makes no sense")
	}
	return backends, checkBackends(backends, local)
}

// match prefers the service of the same name, then one on the backends' port, then one that sends its clients there.
func (l Listing) match(own config.Service) (Service, bool) {
	for _, matches := range []func(Service) bool{
		func(s Service) bool { return s.Name == own.Name },
		func(s Service) bool { return s.Port == backendPort(own) },
		func(s Service) bool {
			return own.BackendPort != 0 && slices.ContainsFunc(s.Backends, func(b Backend) bool { return b.Port == own.BackendPort })
		},
	} {
		if i := slices.IndexFunc(l.Services, matches); i >= 0 {
			return l.Services[i], true
		}
	}
	return Service{}, false
}

func backendPort(s config.Service) string {
	if s.BackendPort == 0 {
		return s.Port.String()
	}
	return strconv.Itoa(int(s.BackendPort))
}

func checkBackends(backends []Backend, local bool) error {
	switch {
	case len(backends) == 0:
		return errors.New("it lists no backend")
	case len(backends) > config.MaxBackends:
		return fmt.Errorf("it lists more than %d backends", config.MaxBackends)
	}
	for _, b := range backends {
		if !isMachine(b.Host, local) {
			return fmt.Errorf("it lists the backend %v, which is not an address of another machine", b.Host.WithZone(""))
		}
		if b.Weight < 1 || b.Weight > config.MaxWeight {
			return fmt.Errorf("it gives the backend %v the weight %d", b.Host, b.Weight)
		}
	}
	return nil
}

// isMachine keeps another host from pointing this one at its own loopback, or at a link-local service.
func isMachine(address netip.Addr, local bool) bool {
	return address.Zone() == "" && !address.Is4In6() && (address.IsGlobalUnicast() || local && address.IsLoopback())
}
