package balancer

import (
	"maps"
	"slices"

	"github.com/cpvip/cpvip/internal/reexec"
	"github.com/cpvip/cpvip/internal/sock"
)

// Suspend stops the balancer without disturbing a client, and returns its state for Resume. Its
// sockets stay open, even if the process then runs another program. The listeners that were given
// to Adopt are closed unless keepAdopted is set. Run returns, but must have been called.
func (b *Balancer) Suspend(keepAdopted bool) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stopped {
		return nil
	}
	b.stopped = true
	defer close(b.suspended)

	var state saved
	routes := b.routes.Load()
	services := slices.Clone(routes.services)
	// The first loop goes first, since it gives clients to the others.
	for _, l := range b.loops {
		l.interrupt(func() {
			l.each(func(c *conn) {
				if !slices.Contains(services, c.service) {
					services = append(services, c.service)
				}
				state.Conns = append(state.Conns, l.suspend(c, slices.Index(services, c.service)))
			})
			l.end()
		})
	}
	for i, s := range services {
		state.Services = append(state.Services, savedService{
			Spec: *s.spec.Load(), Removed: i >= len(routes.services), Refused: s.refusals(), Unbound: routes.unbound[s.name], Pool: s.pool.Save(),
		})
	}
	a := b.acceptor
	for _, ln := range slices.AppendSeq(a.adopted, maps.Values(a.bound)) {
		if ln.mode == Steered && !keepAdopted {
			a.remove(ln)
			continue
		}
		sock.SetInherited(ln.fd, true)
		state.Listeners = append(state.Listeners, savedListener{ln.fd, ln.address, ln.mode, ln.nat})
	}
	sock.Close(a.reserveFD)
	state.Generation, state.Spliced, state.Remote = b.generation.Load(), b.spliced.Load(), b.remote.Load()
	return reexec.Encode(state)
}

// suspend abandons any connects under way. No backend has had a byte from them.
func (l *loop) suspend(c *conn, service int) savedConn {
	l.endDial(c)
	s := savedConn{
		Service: service, Source: c.source, Destination: c.destination, Phase: c.phase, Started: c.started, Active: c.active,
		Client: c.client.suspend(), Hello: c.hello, Sent: c.sent, Received: c.received,
		Classified: c.classified, ClientSent: c.clientSent, Replayed: c.replayed, HelloComplete: c.helloComplete,
	}
	if c.backend != nil {
		s.Backend, s.Server = c.backend.Address, c.server.suspend()
	}
	return s
}

func (s *side) suspend() savedSide {
	sock.SetInherited(s.fd, true)
	state := savedSide{
		FD: s.fd, Backlog: s.backlog, Ending: s.ending, Readable: s.readable, Finished: s.finished, Ended: s.ended, Broken: s.broken,
		Urgent: s.urgent, Bulk: s.bulk, Limited: s.limited, Lagging: s.lagging, KeepAlive: s.keepAlive,
	}
	if p := s.pipe; p != nil {
		sock.SetInherited(p.in, true)
		sock.SetInherited(p.out, true)
		state.Held, state.PipeIn, state.PipeOut = p.held, p.in, p.out
	}
	return state
}
