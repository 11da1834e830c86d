package balancer

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/balancer/internal/poller"
	"github.com/cpvip/cpvip/internal/sock"
)

// An event's tag identifies its source. A socket's tag is positive, and distinguishes it from an
// earlier socket with the same descriptor, whose events may still be queued.
const (
	wakeTag     = 0
	listenerTag = -1
)

const socketEvents = unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLPRI | unix.EPOLLET

// loop relays its share of the connections on one goroutine.
type loop struct {
	*Balancer
	poller  *poller.Poller
	tasks   taskQueue
	clients atomic.Int64

	// mu is held for each iteration, and guards the rest and the loop's connections.
	mu         sync.Mutex
	accepts    *acceptor // on the first loop only
	sockets    sockets
	lastTag    int32
	timers     timers
	bulk       bulkQueue
	pipes      pipes
	dials      []*dial // for reuse
	resumed    []*conn // not started yet
	buffer     []byte
	now        time.Duration
	iterations uint64
	meter      busyMeter
	// Until sharedUntil, bulk flows get a smaller budget, to leave room for small messages.
	sharedUntil time.Duration
	// preloaded is never read. Storing it keeps the compiler from dropping preload's loads.
	preloaded int
	done      bool
}

func newLoop(b *Balancer) (*loop, error) {
	p, err := poller.New()
	if err != nil {
		return nil, err
	}
	return &loop{
		Balancer: b,
		poller:   p,
		tasks:    taskQueue{poller: p},
		pipes:    pipes{descriptors: &b.descriptors},
		buffer:   make([]byte, bufferSize),
	}, nil
}

func (l *loop) run() {
	events := []poller.Event{{Pad: wakeTag}}
	for {
		l.mu.Lock()
		if l.done {
			l.mu.Unlock()
			return
		}
		l.iterate(events)
		now, batchDelay, timeout := l.now, l.batchDelay(), l.timeout()
		l.mu.Unlock()
		poller.Sleep(batchDelay)
		events = l.poller.Wait(now, timeout)
	}
}

func (l *loop) iterate(events []poller.Event) {
	l.now = clock()
	l.iterations++
	l.meter.advance(l.now)
	l.preload(events)
	for _, event := range events {
		switch event.Pad {
		case wakeTag:
			l.runTasks()
			l.tasks.answerPings()
		case listenerTag:
			l.accepts.ready(event.Fd)
		default:
			if s := l.sockets.at(event.Fd); s.tag == event.Pad {
				l.handle(s.conn, event.Fd, event.Events)
			}
		}
	}
	// Move one bulk flow, then poll again for small messages. With many events, move more, so that
	// bulk flows do not starve.
	for range 1 + len(events)/8 {
		if from := l.bulk.pop(); from != nil {
			l.moveBulk(from)
		}
	}
	for c := l.timers.expired(l.now); c != nil; c = l.timers.expired(l.now) {
		l.expire(c)
	}
	l.pipes.trim(l.now)
	if l.accepts != nil {
		l.accepts.resume()
	}
}

// timeout is how long the loop may sleep; negative for no limit.
func (l *loop) timeout() time.Duration {
	if l.bulk.head != nil {
		return 0
	}
	next := min(l.timers.next(), l.pipes.nextTrim())
	if l.accepts != nil && len(l.accepts.paused) > 0 {
		next = min(next, l.accepts.resumeAt)
	}
	if next == never {
		return -1
	}
	return max(next-l.now, 0)
}

// interrupt runs f between two iterations, on the caller's goroutine.
func (l *loop) interrupt(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.done {
		return
	}
	l.now = clock()
	before := l.timeout()
	l.runTasks()
	f()
	if l.timeout() != before {
		l.poller.Wake()
	}
}

func (l *loop) stop() {
	l.interrupt(func() {
		l.each(func(c *conn) { l.finish(c, sock.Reset, "stopping") })
		l.end()
	})
}

// end makes the loop return. It needs mu.
func (l *loop) end() {
	l.pipes.trim(never)
	l.done = true
	l.tasks.close()
}

func (l *loop) register(c *conn, fd int32) error {
	l.lastTag = l.lastTag%math.MaxInt32 + 1
	*l.sockets.at(fd) = socket{c, l.lastTag}
	return l.poller.Add(fd, l.lastTag, socketEvents)
}

// drop forgets a registered socket, and ends it with sock.Close or sock.Reset.
func (l *loop) drop(fd int32, end func(int32)) {
	*l.sockets.at(fd) = socket{}
	end(fd)
}

// due reports whether until has passed, and if so moves it to period from now.
func due(until *atomic.Int64, now, period time.Duration) bool {
	old := until.Load()
	return int64(now) >= old && until.CompareAndSwap(old, int64(now+period))
}
