package rig

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cpvip/cpvip/test/lab"
)

// A stream's first byte tells the server what to do.
const (
	echo = 'e'
	// send ignores the client's half-close, and receive half-closes at once.
	send    = 's'
	receive = 'r'
)

// pattern repeats at a prime length, so that bytes which are lost, repeated or swapped show.
const patternLength = 65521

var pattern = func() []byte {
	once := make([]byte, patternLength)
	_, _ = rand.NewChaCha8([32]byte{}).Read(once)
	return bytes.Repeat(once, 2)
}()

// position is how far one direction of a stream has come.
type position int

func (p *position) write(c net.Conn, size int) error {
	n, err := c.Write(pattern[int(*p)%patternLength:][:size])
	*p += position(n)
	return err
}

func (p *position) read(c net.Conn, buffer []byte) error {
	n, err := c.Read(buffer)
	if !bytes.Equal(buffer[:n], pattern[int(*p)%patternLength:][:n]) {
		return fmt.Errorf("the bytes from %d on are wrong", *p)
	}
	*p += position(n)
	return err
}

func (p *position) readUpTo(c net.Conn, end position) (err error) {
	for buffer := make([]byte, min(end-*p, patternLength)); *p < end && err == nil; {
		err = p.read(c, buffer)
	}
	return err
}

// ServeStreams runs the backend for [OpenStreams].
func ServeStreams(t lab.TB, host *lab.Host, address string) {
	host.Serve(address, func(c net.Conn) {
		var kind [1]byte
		var at position
		_, err := io.ReadFull(c, kind[:])
		switch kind[0] {
		case echo:
			// A small buffer, since there may be thousands.
			_, _ = io.CopyBuffer(struct{ io.Writer }{c}, struct{ io.Reader }{c}, make([]byte, 2<<10))
		case send:
			for err == nil {
				err = at.write(c, patternLength)
			}
		case receive:
			_ = c.(*net.TCPConn).CloseWrite()
			for buffer := make([]byte, patternLength); err == nil; {
				err = at.read(c, buffer)
			}
			if _, ended := errors.AsType[*net.OpError](err); !ended && !errors.Is(err, io.EOF) {
				t.Errorf("at the backend: %v", err)
			}
		}
	})
}

// Load says how many streams of each kind to open.
type Load struct {
	// Idle ones send nothing until the end. Chatty ones make a round trip every few milliseconds.
	Idle, Chatty int
	// Bulk ones come in pairs, one in each direction, and the other direction is closed.
	Bulk int
	// Stopped ones read nothing until the end, so that every buffer on the way is full.
	Stopped int
	// BulkPause follows each 64 KiB, and leaves the machine to other tests.
	BulkPause time.Duration
}

// Streams are connections on which every byte is checked. Any that breaks fails the test.
type Streams struct {
	t       lab.TB
	ending  chan struct{}
	running sync.WaitGroup
	longest atomic.Int64
	mayEnd  atomic.Bool
}

// OpenStreams connects from a host to an address that leads to [ServeStreams].
func OpenStreams(t lab.TB, from *lab.Host, address string, load Load) *Streams {
	t.Helper()
	s := &Streams{t: t, ending: make(chan struct{})}
	open := func(count int, name string, kind byte, run func(*net.TCPConn) error) {
		for range count {
			c, err := from.Dial("tcp", address)
			lab.Check(t, err)
			t.Cleanup(func() { _ = c.Close() })
			_, err = c.Write([]byte{kind})
			lab.Check(t, err)
			if kind == echo {
				var sent, received position
				lab.Check(t, roundTrip(c, &sent, &received, 1))
			}
			s.running.Go(func() {
				defer c.Close()
				err := run(c.(*net.TCPConn))
				wasReset := errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
				if err != nil && (!wasReset || !s.mayEnd.Load()) {
					t.Errorf("a stream to %s that is %s: %v", address, name, err)
				}
			})
		}
	}
	open(load.Idle, "idle", echo, s.idle)
	open(load.Chatty, "chatty", echo, s.chat)
	open(load.Stopped, "not read", send, func(c *net.TCPConn) error {
		<-s.ending
		_ = c.SetReadDeadline(time.Now().Add(lab.Patience))
		return new(position).readUpTo(c, 16<<20) // more than the buffers hold
	})
	open(load.Bulk, "downloading", send, func(c *net.TCPConn) error {
		at, buffer := position(0), make([]byte, patternLength)
		return errors.Join(c.CloseWrite(), s.repeat(c, load.BulkPause, func() error { return at.read(c, buffer) }))
	})
	open(load.Bulk, "uploading", receive, func(c *net.TCPConn) error {
		var at position
		return s.repeat(c, load.BulkPause, func() error { return at.write(c, patternLength) })
	})
	t.Cleanup(func() { s.Finish() })
	return s
}

func roundTrip(c net.Conn, sent, received *position, size int) error {
	_ = c.SetDeadline(time.Now().Add(lab.Patience))
	return errors.Join(sent.write(c, size), received.readUpTo(c, *sent))
}

func (s *Streams) idle(c *net.TCPConn) error {
	<-s.ending
	return roundTrip(c, new(position), new(position), 100)
}

func (s *Streams) chat(c *net.TCPConn) error {
	var sent, received position
	return s.repeat(c, 2*time.Millisecond, func() error {
		began := time.Now()
		err := roundTrip(c, &sent, &received, 200)
		for took, longest := int64(time.Since(began)), s.longest.Load(); took > longest && !s.longest.CompareAndSwap(longest, took); {
			longest = s.longest.Load()
		}
		return err
	})
}

// repeat runs step until the end, and once after it.
func (s *Streams) repeat(c net.Conn, pause time.Duration, step func() error) error {
	for last := false; !last; time.Sleep(pause) {
		select {
		case <-s.ending:
			last = true
		default:
		}
		_ = c.SetDeadline(time.Now().Add(lab.Patience))
		if err := step(); errors.Is(err, os.ErrDeadlineExceeded) {
			return fmt.Errorf("it has stalled: %w", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// LongestStall returns the longest round trip of a chatty stream since the last call.
func (s *Streams) LongestStall() time.Duration { return time.Duration(s.longest.Swap(0)) }

// AllowResets accepts a stream that is reset from now on. One that hangs, or has a wrong byte, still fails the test.
func (s *Streams) AllowResets() { s.mayEnd.Store(true) }

// Finish checks that every stream still works, and closes them.
func (s *Streams) Finish() {
	select {
	case <-s.ending:
	default:
		close(s.ending)
	}
	s.running.Wait()
}

// TryStream makes one checked round trip on a new connection.
func TryStream(from *lab.Host, address string) error {
	c, err := from.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer c.Close()
	if _, err := c.Write([]byte{echo}); err != nil {
		return err
	}
	return roundTrip(c, new(position), new(position), 100)
}
