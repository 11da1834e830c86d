package daemon

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/cpvip/cpvip/balancer"
	"github.com/cpvip/cpvip/internal/async"
)

const (
	// connectionBacklog is how many lines may wait. A move of the VIP ends every connection at once.
	connectionBacklog = 1 << 15
	// connectionDelay lets many connections share one wake-up and one write.
	connectionDelay = 50 * time.Millisecond
	// linesPerWrite lets the daemon's own lines in between, and bounds the buffer.
	linesPerWrite = 128
)

// closedConnection is one line. It is a format between releases.
type closedConnection struct {
	balancer.Closed
	Time time.Time
}

// connectionLog has a queue of its own, so that its lines never crowd out the daemon's.
type connectionLog struct {
	log              *logOutput
	added            async.Signal
	closing, stopped chan struct{}
	// unwritten counts the lines that have left the queue and not reached the log.
	unwritten atomic.Int64

	mu      sync.Mutex
	waiting []closedConnection
	dropped uint64
}

func openConnectionLog(log *logOutput, waiting []closedConnection) *connectionLog {
	c := &connectionLog{log: log, added: async.NewSignal(), closing: make(chan struct{}), stopped: make(chan struct{}), waiting: waiting}
	c.added.Notify()
	go c.run()
	return c
}

func (d *daemon) logConnections(on bool) {
	if on {
		d.balancer.WatchClosed(d.connectionLog.add)
	} else {
		d.balancer.WatchClosed(nil)
	}
}

// add is called from the data path.
func (c *connectionLog) add(closed balancer.Closed) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) >= connectionBacklog {
		c.dropped++
		c.log.droppedTotal.Add(1)
	} else if c.waiting = append(c.waiting, closedConnection{closed, time.Now()}); len(c.waiting) == 1 {
		c.added.Notify()
	}
}

// drop counts lines that never reached add.
func (c *connectionLog) drop(count uint64) { c.log.droppedTotal.Add(count) }

// take empties the queue.
func (c *connectionLog) take() []closedConnection { return c.swap(nil) }

func (c *connectionLog) swap(empty []closedConnection) []closedConnection {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiting := c.waiting
	c.waiting = empty
	return waiting
}

func (c *connectionLog) run() {
	defer close(c.stopped)
	var spare []closedConnection
	for last := false; !last; {
		select {
		case <-c.added:
			select {
			case <-time.After(connectionDelay):
			case <-c.closing:
				last = true
			}
		case <-c.closing:
			last = true
		}
		batch := c.swap(spare)
		c.write(batch)
		if spare = batch[:0]; cap(spare) > connectionBacklog/16 {
			spare = nil
		}
	}
}

func (c *connectionLog) write(batch []closedConnection) {
	c.unwritten.Store(int64(len(batch)))
	var lines []byte
	for i, closed := range batch {
		lines = c.log.appendLine(lines, zapcore.Entry{Time: closed.Time, Message: "connection"}, zap.Inline(&batch[i]))
		if (i+1)%linesPerWrite == 0 || i == len(batch)-1 {
			if !c.log.writeLines(lines) {
				return
			}
			lines = lines[:0]
			c.unwritten.Store(int64(len(batch) - i - 1))
		}
	}
	c.mu.Lock()
	dropped := c.dropped
	c.dropped = 0
	c.mu.Unlock()
	if dropped > 0 {
		c.log.Warn(fmt.Sprintf("%d lines about connections were dropped because the log's reader was too slow", dropped))
	}
}

// MarshalLogObject has the names of `cpvip connections -o json`.
func (c *closedConnection) MarshalLogObject(line zapcore.ObjectEncoder) error {
	line.AddString("client", c.Client.String())
	line.AddString("service", c.Service)
	line.AddString("destination", c.Destination.String())
	if c.Backend.IsValid() {
		line.AddString("backend", c.Backend.String())
		line.AddString("source", c.Source.String())
	}
	line.AddFloat64("duration", float64(c.Age.Microseconds())/1e6)
	line.AddUint64("bytesSent", c.BytesSent)
	line.AddUint64("bytesReceived", c.BytesReceived)
	if c.By == balancer.ByBalancer {
		line.AddString("closedBy", "cpvip")
	} else {
		line.AddString("closedBy", string(c.By))
	}
	line.AddString("reason", c.Reason)
	return nil
}

// close writes out the lines that are waiting.
func (c *connectionLog) close() {
	close(c.closing)
	select {
	case <-c.stopped:
	case <-time.After(logFlushTimeout):
	}
}
