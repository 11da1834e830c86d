// Package poller waits on an epoll set as cheaply as a C program does while
// there is traffic, and without holding a thread while there is none.
package poller

import (
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// linger is how long a wait stays in the kernel before it parks. The
	// scheduler does not know of that sleep, which is why it is fast and why
	// it must be short. But one that ends before the kernel's next tick (4 ms
	// at most, usually) has it reprogram the hardware timer for each message.
	linger = 5 * time.Millisecond
	// yieldEvery bounds how long other goroutines wait for a busy poller's processor.
	yieldEvery = 5 * time.Millisecond
	batch      = 128
)

// Event says what happened to a descriptor. Pad holds the tag given to Add.
type Event = unix.EpollEvent

// Poller is an epoll set. One goroutine calls Wait; any may call the rest.
type Poller struct {
	epoll, bell int
	// porch is a second set that holds only the first, and only while Wait is
	// parked. Go's own poller watches it, and so is not woken by each message.
	porch     *os.File
	porchFD   int
	porchConn syscall.RawConn
	onPorch   func(uintptr) bool // look, bound once
	parked    bool
	found     []Event

	yielded time.Duration
	events  [batch]Event
}

// New returns an empty set.
func New() (*Poller, error) {
	p := &Poller{}
	var errs [3]error
	p.epoll, errs[0] = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	p.porchFD, errs[1] = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	p.bell, errs[2] = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	err := errors.Join(errs[:]...)
	if err == nil {
		err = errors.Join(
			unix.SetNonblock(p.porchFD, true),
			unix.EpollCtl(p.porchFD, unix.EPOLL_CTL_ADD, p.epoll, &Event{}),
			p.Add(int32(p.bell), 0, unix.EPOLLIN|unix.EPOLLET),
		)
	}
	p.porch = os.NewFile(uintptr(p.porchFD), "epoll")
	if err == nil {
		p.porchConn, err = p.porch.SyscallConn()
	}
	if err != nil {
		p.Close()
		return nil, os.NewSyscallError("epoll", err)
	}
	p.onPorch = p.look
	return p, nil
}

// Close releases the set.
func (p *Poller) Close() {
	_ = p.porch.Close()
	_ = unix.Close(p.epoll)
	_ = unix.Close(p.bell)
}

func control(epoll int, op uintptr, fd, tag int32, events uint32) error {
	event := Event{Events: events, Fd: fd, Pad: tag}
	if _, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_CTL, uintptr(epoll), op, uintptr(fd), uintptr(unsafe.Pointer(&event)), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// Add watches fd until it is closed or removed.
func (p *Poller) Add(fd, tag int32, events uint32) error {
	return control(p.epoll, unix.EPOLL_CTL_ADD, fd, tag, events)
}

// Change replaces what fd is watched for.
func (p *Poller) Change(fd, tag int32, events uint32) {
	_ = control(p.epoll, unix.EPOLL_CTL_MOD, fd, tag, events)
}

// Remove stops watching fd, which closing does not while a duplicate is open.
func (p *Poller) Remove(fd int32) { _ = control(p.epoll, unix.EPOLL_CTL_DEL, fd, 0, 0) }

// Wake makes Wait return an event with tag 0.
func (p *Poller) Wake() {
	var one [8]byte
	binary.NativeEndian.PutUint64(one[:], 1)
	_, _ = unix.Write(p.bell, one[:]) // each write is an edge, so nobody need read
}

// Wait returns events, which are good until the next call, or none after about
// timeout. A negative timeout means for ever. now is any monotonic clock's reading.
func (p *Poller) Wait(now, timeout time.Duration) []Event {
	if now-p.yielded > yieldEvery {
		p.yielded = now
		runtime.Gosched()
	}
	if 0 <= timeout && timeout <= linger {
		events, _ := p.poll(timeout)
		return events
	}
	if events, interrupted := p.poll(linger); len(events) > 0 || interrupted {
		return events
	}
	var deadline time.Time
	if timeout > 0 {
		deadline = time.Now().Add(timeout - linger)
	}
	return p.park(deadline)
}

// Rest sleeps for less time than Go's timers can, and no event ends it. It
// keeps the scheduler's processor, so it must be far shorter than linger.
func Rest(d time.Duration) {
	if d > 0 {
		length := unix.NsecToTimespec(int64(d))
		_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&length)), 0, 0)
	}
}

func (p *Poller) park(deadline time.Time) []Event {
	p.found = nil
	_ = p.porch.SetReadDeadline(deadline)
	_ = p.porchConn.Read(p.onPorch) // fails only at the deadline
	p.setParked(false)
	return p.found
}

// look reports whether parking can end. Opening the porch makes no edge for an
// event that came just before, so the set is polled afterwards.
func (p *Poller) look(uintptr) bool {
	if !p.parked {
		p.setParked(true)
	}
	p.found, _ = p.poll(0)
	return len(p.found) > 0
}

func (p *Poller) poll(timeout time.Duration) (events []Event, interrupted bool) {
	milliseconds := (timeout + time.Millisecond - 1) / time.Millisecond
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.epoll), uintptr(unsafe.Pointer(&p.events)), batch, uintptr(milliseconds), 0, 0)
	if errno != 0 {
		return nil, errno == unix.EINTR
	}
	return p.events[:n], false
}

func (p *Poller) setParked(parked bool) {
	var events uint32
	if p.parked = parked; parked {
		events = unix.EPOLLIN
	}
	_ = control(p.porchFD, unix.EPOLL_CTL_MOD, int32(p.epoll), 0, events)
}
