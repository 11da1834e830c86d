package balancer

import (
	"net/netip"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/internal/sock"
)

// route finds what a client asked for. The service is nil if there is none.
func (a *acceptor) route(ln *listener, fd int32, client netip.AddrPort) (*service, netip.AddrPort) {
	destination, key := ln.address, ln.address
	switch ip := ln.address.Addr(); {
	case ln.nat:
		destination = sock.OriginalDestination(fd, client.Addr())
	case ln.mode == Steered || !ip.IsValid() || ip.IsUnspecified():
		destination = sock.LocalAddress(fd)
	}
	if ln.mode == Steered {
		key = destination
	}
	s, found := a.loop.routes.Load().find(key.Addr(), key.Port())
	if !found || s.mode != ln.mode || ln.mode == Steered && destination == ln.address {
		return nil, destination
	}
	return s.service, destination
}

func (a *acceptor) admit(ln *listener, fd int32, client netip.AddrPort) {
	l := a.loop
	s, destination := a.route(ln, fd, client)
	if s == nil {
		sock.Reset(fd)
		return
	}
	if l.noteArrival(s, fd, client, destination) {
		return
	}
	if ln.mode != Bound && client.Addr() != destination.Addr() {
		l.remote.Add(1)
	}
	a.refreshLimit()
	if limit := s.spec.Load().MaxConnections; limit > 0 && s.open.Load() >= int64(limit) {
		l.refuseAtOnce(s, fd, client, destination, refusedMaxConnections)
	} else if !l.descriptors.take(perClient) {
		l.refuseAtOnce(s, fd, client, destination, refusedDescriptors)
	} else {
		a.assign(newConn(s, fd, client, destination, l.now))
	}
}

// assign gives a client to the loop that has the fewest.
func (a *acceptor) assign(c *conn) {
	owner := a.loop
	for _, l := range a.loop.loops {
		if l.clients.Load() < owner.clients.Load() {
			owner = l
		}
	}
	owner.clients.Add(1)
	c.service.open.Add(1)
	if owner == a.loop {
		owner.start(c)
	} else {
		owner.tasks.deliver(c)
	}
}

func (l *loop) countRefusal(s *service, reason refusal) {
	total := s.refused[reason].Add(1)
	if due(&s.logPausedUntil[reason], l.now, refusalLogInterval) {
		l.options.Logger.Warn("refusing clients", zap.String("service", s.name), zap.String("reason", refusalNames[reason]), zap.Uint64("total", total))
	}
}
