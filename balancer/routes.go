package balancer

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cpvip/cpvip/balancer/internal/pool"
)

// service is the state of a Service that is kept from one Configure to the next.
type service struct {
	name string
	spec atomic.Pointer[Service]
	pool *pool.Pool
	// open counts the relayed connections, and external the others.
	open, external atomic.Int64
	refused        [refusalCount]atomic.Uint64
	// logPausedUntil is when each kind of refusal may be logged again.
	logPausedUntil [refusalCount]atomic.Int64
	// arrivalsResume is when the watcher is next called for a client. Only the acceptor uses it.
	arrivalsResume time.Duration
}

// routes says which service a client asked for. It is replaced, never changed.
type routes struct {
	services []*service
	// spans are sorted by port. The zero address stands for all local ones.
	spans map[netip.Addr][]span
	// unbound lists, by service, the ports of its range that were busy.
	unbound map[string][]uint16
}

// span is a service's ports on one address.
type span struct {
	first, last uint16
	mode        Mode
	service     *service
}

// add routes a service's addresses, unless they overlap another's.
func (r *routes) add(s *service, spec *Service) error {
	if r.named(s.name) != nil {
		return fmt.Errorf("two services are named %q: rename one", s.name)
	}
	r.services = append(r.services, s)
	for _, a := range spec.Addresses {
		spans := r.spans[a.IP]
		i, overlaps := search(spans, spec.FirstPort)
		if overlaps && spans[i].service == s {
			continue
		}
		if overlaps || i < len(spans) && spans[i].first <= spec.LastPort {
			return fmt.Errorf("services %q and %q both use %s: give one another port or address",
				spans[i].service.name, s.name, describe(netip.AddrPortFrom(a.IP, max(spans[i].first, spec.FirstPort))))
		}
		r.spans[a.IP] = slices.Insert(spans, i, span{spec.FirstPort, spec.LastPort, a.Mode, s})
	}
	return nil
}

// search finds the first span that ends at or after port, and whether it holds it.
func search(spans []span, port uint16) (int, bool) {
	i, _ := slices.BinarySearchFunc(spans, port, func(s span, port uint16) int { return cmp.Compare(s.last, port) })
	return i, i < len(spans) && spans[i].first <= port
}

func (r *routes) find(ip netip.Addr, port uint16) (span, bool) {
	spans := r.spans[ip]
	if i, found := search(spans, port); found {
		return spans[i], true
	}
	return span{}, false
}

// receives reports whether the balancer itself gets what is sent to ip and port.
func (r *routes) receives(ip netip.Addr, port uint16) bool {
	s, found := r.find(ip, port)
	if !found || s.mode == Steered {
		return found
	}
	_, busy := slices.BinarySearch(r.unbound[s.service.name], port)
	return !busy
}

func (r *routes) named(name string) *service {
	for _, s := range r.services {
		if s.name == name {
			return s
		}
	}
	return nil
}

func (r *routes) countBackends() (count int) {
	for _, s := range r.services {
		count += len(s.pool.Backends())
	}
	return count
}

func describe(address netip.AddrPort) string {
	if !address.Addr().IsValid() {
		return fmt.Sprintf("port %d", address.Port())
	}
	return address.String()
}
