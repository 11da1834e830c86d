package balancer

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/sock"
)

const (
	// acceptBatch is how many clients of a busy listener one iteration admits.
	acceptBatch = 16
	// longestQueue is the usual net.core.somaxconn.
	longestQueue = 4096
)

// listener is a listening socket. An adopted one has the mode Steered.
type listener struct {
	binding
	fd  int32
	nat bool
	// lastIteration is when it last had a client, and streak for how many iterations in a row.
	lastIteration uint64
	streak        int
}

// acceptor accepts all clients on the first loop, and distributes them among the loops.
type acceptor struct {
	loop *loop
	// bound is guarded by the balancer's lock, and the rest by the loop's.
	bound   map[binding]*listener
	byFD    map[int32]*listener
	adopted []*listener
	// reserveFD is closed to make room for refusing a client when no descriptor is left.
	reserveFD           int32
	paused              []*listener
	resumeAt, refreshAt time.Duration
}

func newAcceptor(l *loop) *acceptor {
	l.accepts = &acceptor{loop: l, bound: map[binding]*listener{}, byFD: map[int32]*listener{}, reserveFD: sock.Placeholder()}
	return l.accepts
}

// add takes over a listener, but leaves its clients waiting until enable.
func (a *acceptor) add(ln *listener) error {
	if err := a.loop.poller.Add(ln.fd, listenerTag, 0); err != nil {
		sock.Close(ln.fd)
		return err
	}
	a.loop.descriptors.listeners.Add(1)
	return nil
}

// enable watches the listener level-triggered. That avoids a last, failing accept, which costs as
// much as a successful one.
func (a *acceptor) enable(ln *listener) {
	a.loop.mu.Lock()
	defer a.loop.mu.Unlock()
	a.byFD[ln.fd] = ln
	if ln.mode == Steered {
		a.adopted = append(a.adopted, ln)
	}
	a.loop.poller.Change(ln.fd, listenerTag, unix.EPOLLIN)
}

func (a *acceptor) adopt(fd int32, nat bool) error {
	ln := &listener{binding: binding{sock.LocalAddress(fd), Steered}, fd: fd, nat: nat}
	if err := a.add(ln); err != nil {
		return err
	}
	a.enable(ln)
	return nil
}

func (a *acceptor) remove(ln *listener) {
	a.loop.mu.Lock()
	defer a.loop.mu.Unlock()
	delete(a.bound, ln.binding)
	delete(a.byFD, ln.fd)
	a.loop.poller.Remove(ln.fd)
	sock.Close(ln.fd)
	a.loop.descriptors.listeners.Add(-1)
}

func (a *acceptor) close() {
	a.drainAdopted()
	for _, ln := range a.bound {
		a.remove(ln)
	}
	var adopted []*listener
	a.loop.interrupt(func() { adopted, a.adopted = a.adopted, nil })
	for _, ln := range adopted {
		a.remove(ln)
	}
	sock.Close(a.reserveFD)
}

// drainAdopted admits the clients that the kernel has already answered, so
// that a reset reaches them too.
func (a *acceptor) drainAdopted() {
	a.loop.interrupt(func() {
		for _, ln := range a.adopted {
			a.accept(ln, longestQueue)
		}
	})
}

// ready serves a listener that epoll reported.
func (a *acceptor) ready(fd int32) {
	ln := a.byFD[fd]
	if ln == nil {
		return
	}
	if ln.lastIteration+1 != a.loop.iterations {
		ln.streak = 0
	}
	ln.lastIteration = a.loop.iterations
	ln.streak = min(ln.streak+1, acceptBatch)
	if !a.accept(ln, ln.streak) {
		ln.streak = 0
	}
}

// accept takes up to limit clients, and reports whether more may be waiting.
func (a *acceptor) accept(ln *listener, limit int) bool {
	for range limit {
		fd, client, errno := sock.Accept(ln.fd)
		switch errno {
		case 0:
			a.admit(ln, fd, client)
		case unix.EAGAIN:
			return false
		case unix.ECONNABORTED, unix.EINTR:
		case unix.EMFILE, unix.ENFILE:
			if !a.shed(ln) {
				return false
			}
		default:
			a.pause(ln)
			return false
		}
	}
	return true
}

// shed refuses one client although the process has no descriptor for it.
func (a *acceptor) shed(ln *listener) bool {
	sock.Close(a.reserveFD)
	fd, client, errno := sock.Accept(ln.fd)
	if errno == 0 {
		switch s, destination := a.route(ln, fd, client); {
		case s == nil:
			sock.Reset(fd)
		case !a.loop.noteArrival(s, fd, client, destination):
			a.loop.refuseAtOnce(s, fd, client, destination, refusedDescriptors)
		}
	} else if errno != unix.EAGAIN {
		a.pause(ln)
	}
	a.reserveFD = sock.Placeholder()
	return errno == 0
}

// refreshLimit picks up a change to the running process's descriptor limit, and reopens reserveFD
// if another goroutine took its slot.
func (a *acceptor) refreshLimit() {
	l := a.loop
	if l.now < a.refreshAt {
		return
	}
	a.refreshAt = l.now + failurePause
	l.descriptors.measure(l.routes.Load().countBackends())
	if a.reserveFD < 0 {
		a.reserveFD = sock.Placeholder()
	}
}

// pause keeps a listener that cannot be served from spinning the loop.
func (a *acceptor) pause(ln *listener) {
	a.loop.poller.Remove(ln.fd)
	a.paused = append(a.paused, ln)
	a.resumeAt = a.loop.now + failurePause
}

func (a *acceptor) resume() {
	if len(a.paused) == 0 || a.loop.now < a.resumeAt {
		return
	}
	paused := a.paused
	a.paused = nil
	for _, ln := range paused {
		if a.byFD[ln.fd] == ln && a.loop.poller.Add(ln.fd, listenerTag, unix.EPOLLIN) != nil {
			a.pause(ln)
		}
	}
}
