package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/test/internal/stats"
	"github.com/cpvip/cpvip/test/lab"
)

// pause separates the round trips that run beside bulk streams.
const pause = 200 * time.Microsecond

// load is what the clients do. Each field is a number of concurrent clients.
type load struct {
	// Uploads and Downloads stream bytes. An operation is a byte.
	Uploads, Downloads int
	// Talkers make round trips, and Callers make a connection for each. If
	// there are any, an operation is a round trip.
	Talkers, Callers int
	// Idlers make one round trip, and then stay until the process is ended.
	Idlers int
}

// job is one measurement, as given to the process that makes it.
type job struct {
	load
	Target netip.AddrPort
	// Ports is how many the clients choose from, starting at the target's.
	Ports int
	// PID is the proxy's, or zero.
	PID int
	// Cores is how many the machine has. This process sees only its own.
	Cores    int
	Duration time.Duration
}

// sample is a job's result.
type sample struct {
	// CPUSeconds are the proxy's, and MachineSeconds those of everything.
	Operations, Bytes, Seconds, CPUSeconds, MachineSeconds float64
	Median, Slow                                           time.Duration
}

// generator is the clients' process.
type generator struct {
	job
	streams []*os.File
	ready   chan struct{}
	failed  chan error

	mu        sync.Mutex
	latencies []time.Duration
}

func generate() error {
	g := &generator{ready: make(chan struct{}), failed: make(chan error), latencies: make([]time.Duration, 0, 1<<18)}
	if err := json.NewDecoder(os.Stdin).Decode(&g.job); err != nil {
		return err
	}
	if g.Idlers > 0 {
		return g.idle()
	}
	if err := cmp.Or(g.startStreams(), g.start(g.Talkers, g.talk), g.start(g.Callers, g.call)); err != nil {
		return err
	}
	close(g.ready)
	if _, err := g.measure(g.Duration / 4); err != nil { // to warm up
		return err
	}
	s, err := g.measure(g.Duration)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(s)
}

func (g *generator) startStreams() error {
	yielding := g.Talkers > 0
	for i := range g.Uploads + g.Downloads {
		want, role := byte(wantSource), sinkRole
		if i < g.Uploads {
			want, role = wantSink, sourceRole
		} else if yielding {
			want = wantYieldingSource
		}
		c, err := g.open(newMessage(want))
		if err != nil {
			return err
		}
		cmd, socket, err := startStream(c, role, yielding)
		if err != nil {
			return err
		}
		go func() { g.failed <- errors.Join(errors.New("a stream ended"), cmd.Wait()) }()
		g.streams = append(g.streams, socket)
	}
	for _, socket := range g.streams {
		for streamed(socket) < bulkWrite {
			time.Sleep(time.Millisecond)
		}
	}
	return nil
}

func (g *generator) start(clients int, work func(*net.TCPConn, []byte) error) error {
	for range clients {
		message := newMessage(wantEcho)
		c, err := g.open(message)
		if err != nil {
			return err
		}
		go func() {
			<-g.ready
			g.failed <- work(c, message)
		}()
	}
	return nil
}

func (g *generator) bytes() (total float64) {
	for _, socket := range g.streams {
		total += streamed(socket)
	}
	return total
}

func (g *generator) measure(duration time.Duration) (sample, error) {
	g.mu.Lock()
	g.latencies = g.latencies[:0]
	unused, began, cpu, bytes := idleTime(), time.Now(), lab.CPUTime(g.PID), g.bytes()
	g.mu.Unlock()
	select {
	case err := <-g.failed:
		return sample{}, err
	case <-time.After(duration):
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	s := sample{Bytes: g.bytes() - bytes, Seconds: time.Since(began).Seconds(), CPUSeconds: (lab.CPUTime(g.PID) - cpu).Seconds()}
	s.MachineSeconds = float64(g.Cores)*s.Seconds - (idleTime() - unused).Seconds()
	if s.Operations = s.Bytes; g.Talkers+g.Callers > 0 {
		s.Operations = float64(len(g.latencies))
	}
	if len(g.latencies) > 0 {
		s.Median, s.Slow = stats.Median(g.latencies), stats.Quantile(g.latencies, 0.99)
	}
	return s, nil
}

func newMessage(want byte) []byte {
	message := make([]byte, messageSize)
	message[0] = want
	return message
}

// open connects and sends the first message. If that asks for an echo, it waits for it.
func (g *generator) open(message []byte) (*net.TCPConn, error) {
	target := netip.AddrPortFrom(g.Target.Addr(), g.Target.Port()+uint16(rand.IntN(max(g.Ports, 1))))
	dialer := net.Dialer{KeepAlive: -1}
	c, err := dialer.DialTCP(context.Background(), "tcp", netip.AddrPort{}, target)
	if err != nil {
		return nil, err
	}
	if message[0] == wantEcho {
		return c, roundTrip(c, message)
	}
	_, err = c.Write(message)
	return c, err
}

func roundTrip(c net.Conn, message []byte) error {
	if _, err := c.Write(message); err != nil {
		return err
	}
	_, err := io.ReadFull(c, message)
	return err
}

func (g *generator) talk(c *net.TCPConn, message []byte) error {
	return g.repeat(func() error { return roundTrip(c, message) })
}

func (g *generator) call(c *net.TCPConn, message []byte) error {
	return g.repeat(func() (err error) {
		_ = c.Close()
		c, err = g.open(message)
		return err
	})
}

func (g *generator) repeat(operation func() error) error {
	for {
		began := time.Now()
		if err := operation(); err != nil {
			return err
		}
		g.mu.Lock()
		g.latencies = append(g.latencies, time.Since(began))
		g.mu.Unlock()
		if len(g.streams) > 0 {
			// The streams get the load's core in between. Go's timers are too coarse for this.
			_ = unix.Nanosleep(&unix.Timespec{Nsec: int64(pause)}, nil)
		}
	}
}

func (g *generator) idle() error {
	message := newMessage(wantEcho)
	for range g.Idlers {
		c, err := g.open(message)
		if err != nil {
			return err
		}
		defer c.Close()
	}
	fmt.Println("idle")
	time.Sleep(time.Hour)
	return nil
}
