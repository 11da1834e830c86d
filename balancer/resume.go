package balancer

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/cpvip/cpvip/balancer/internal/pool"
	"github.com/cpvip/cpvip/internal/reexec"
	"github.com/cpvip/cpvip/internal/sock"
)

// Resume returns a balancer that goes on where a suspended one in this process stopped, with its
// services, backends, counters and connections. After an error, the state can still be used.
func Resume(options Options, state []byte) (*Balancer, error) {
	from, err := reexec.Decode[saved](state)
	if err != nil {
		return nil, fmt.Errorf("reading the balancer's state: %w", err)
	}
	b, err := New(options)
	if err == nil {
		b.restore(from)
	}
	return b, err
}

func (b *Balancer) restore(from saved) {
	b.generation.Store(from.Generation + 1)
	b.spliced.Store(from.Spliced)
	b.remote.Store(from.Remote)

	next := &routes{spans: map[netip.Addr][]span{}, unbound: map[string][]uint16{}}
	services := make([]*service, len(from.Services))
	backends := make([]map[netip.AddrPort]*pool.Backend, len(from.Services))
	for i, old := range from.Services {
		s := &service{name: old.Spec.Name}
		s.spec.Store(&old.Spec)
		s.pool, backends[i] = pool.Restore(b.timing.slowStart, old.Pool)
		for reason, name := range refusalNames {
			s.refused[reason].Store(old.Refused[name])
		}
		if services[i] = s; old.Removed {
			continue
		}
		_ = next.add(s, &old.Spec) // they were added in this order before
		if len(old.Unbound) > 0 {
			next.unbound[s.name] = old.Unbound
		}
	}
	b.routes.Store(next)
	b.descriptors.measure(next.countBackends())

	for _, old := range from.Listeners {
		sock.SetInherited(old.FD, false)
		ln := &listener{binding: binding{old.Address, old.Mode}, fd: old.FD, nat: old.NAT}
		if b.acceptor.add(ln) != nil {
			continue
		}
		if b.acceptor.enable(ln); ln.mode != Steered {
			b.acceptor.bound[ln.binding] = ln
		}
	}
	for i, old := range from.Conns {
		b.loops[i%len(b.loops)].resume(old, services[old.Service], backends[old.Service][old.Backend])
	}
	b.changed.Notify()
}

func (l *loop) resume(old savedConn, s *service, backend *pool.Backend) {
	c := newConn(s, old.Client.FD, old.Source, old.Destination, old.Started)
	c.phase, c.active, c.hello, c.backend = old.Phase, old.Active, old.Hello, backend
	c.classified, c.clientSent, c.replayed, c.helloComplete = old.Classified, old.ClientSent, old.Replayed, old.HelloComplete
	c.sent, c.received = old.Sent, old.Received
	s.open.Add(1)
	l.clients.Add(1)
	l.descriptors.used.Add(perClient)
	err := l.resumeSide(&c.client, old.Client)
	if backend != nil {
		backend.Open.Add(1)
		backend.Load.Add(1)
		err = errors.Join(err, l.resumeSide(&c.server, old.Server))
	}
	if err != nil {
		l.refuse(c, refusedDescriptors)
		return
	}
	l.resumed = append(l.resumed, c)
}

// startResumed runs with the loop's first tasks, so that Resume calls no Options.ConnectFailed.
func (l *loop) startResumed() {
	for _, c := range l.resumed {
		switch c.phase {
		case dialing:
			l.beginDial(c, nil)
			continue
		case closed:
			continue
		case orphaned:
			l.timers.set(c, l.now+l.timing.orphan)
			continue
		case aborting:
			l.timers.set(c, l.now+flushPoll)
		case opening, relaying:
			l.watch(c)
		}
		// No event reports what waits in a backlog or a pipe.
		l.move(&c.client)
		l.move(&c.server)
	}
	l.resumed = nil
}

// resumeSide forgets that a socket was blocked. Trying to write finds that out again.
func (l *loop) resumeSide(s *side, old savedSide) error {
	s.fd, s.backlog = old.FD, old.Backlog
	s.flags = flags{
		readable: old.Readable, finished: old.Finished, ended: old.Ended, broken: old.Broken, ending: old.Ending,
		urgent: old.Urgent, bulk: old.Bulk, limited: old.Limited, lagging: old.Lagging, keepAlive: old.KeepAlive,
	}
	sock.SetInherited(s.fd, false)
	if old.Held > 0 {
		s.pipe = &pipe{in: old.PipeIn, out: old.PipeOut, held: old.Held}
		sock.SetInherited(old.PipeIn, false)
		sock.SetInherited(old.PipeOut, false)
		l.pipes.open++
		l.descriptors.used.Add(2)
	}
	return l.register(s.conn, s.fd)
}
