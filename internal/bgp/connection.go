package bgp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/cpvip/cpvip/internal/bfd"
	"github.com/cpvip/cpvip/internal/text"
)

const (
	// readBuffer is all the memory that a router's routes ever take.
	readBuffer   = 4 * wire.BGP_MAX_MESSAGE_LENGTH
	writeTimeout = time.Second
)

var (
	errClosed      = errors.New("the router closed the connection")
	errHoldExpired = wire.NewMessageError(wire.BGP_ERROR_HOLD_TIMER_EXPIRED, 0, nil, "the router was silent for the hold time")
	errUnexpected  = wire.NewMessageError(wire.BGP_ERROR_FSM_ERROR, 0, nil, "the router sent a message out of order")
)

// Terms are what the two ends of a connection have agreed. It is a format between releases.
type Terms struct {
	Since time.Time
	// HoldTime is zero if the router wants no keepalives.
	HoldTime   time.Duration
	FourByteAS bool
	// NextHop4 and NextHop6 are unset for a family that the session does not carry.
	NextHop4, NextHop6 netip.Addr
	// Announced means that the router has the routes, and Complete that it has been told that no others follow.
	Announced, Complete bool
	// BFD is set only after a restart.
	BFD *bfd.Saved
}

// connection is a TCP connection to a router. One goroutine may read while another writes.
type connection struct {
	Terms
	conn        *net.TCPConn
	in          *bufio.Reader
	interrupted atomic.Bool
}

func newConnection(conn *net.TCPConn, unread []byte) *connection {
	c := &connection{conn: conn}
	c.in = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(unread), heldReader{c}), readBuffer)
	_, _ = c.in.Peek(len(unread)) // so that a second restart finds it in the buffer
	return c
}

// heldReader runs the hold timer.
type heldReader struct{ *connection }

func (r heldReader) Read(buffer []byte) (int, error) {
	var deadline time.Time
	if r.HoldTime > 0 {
		deadline = time.Now().Add(r.HoldTime)
	}
	// In this order, the deadline cannot undo an interruption.
	if _ = r.conn.SetReadDeadline(deadline); r.interrupted.Load() {
		return 0, context.Canceled
	}
	return r.conn.Read(buffer)
}

// interrupt makes every read fail, and leaves the connection open.
func (c *connection) interrupt() {
	c.interrupted.Store(true)
	_ = c.conn.SetReadDeadline(time.Now())
}

func (c *connection) local() netip.Addr {
	return c.conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
}

// receive returns a NOTIFICATION as an error, and an UPDATE without its body.
// After an error from the socket, no part of a message has been consumed.
func (c *connection) receive() (kind uint8, body wire.BGPBody, err error) {
	var header wire.BGPHeader
	data, err := c.in.Peek(wire.BGP_HEADER_LENGTH)
	if err == nil {
		err = header.DecodeFromBytes(data)
	}
	if err == nil && header.Len > wire.BGP_MAX_MESSAGE_LENGTH {
		err = wire.NewMessageError(wire.BGP_ERROR_MESSAGE_HEADER_ERROR, wire.BGP_ERROR_SUB_BAD_MESSAGE_LENGTH,
			binary.BigEndian.AppendUint16(nil, header.Len), "a message is too long")
	}
	if err == nil {
		data, err = c.in.Peek(int(header.Len))
	}
	if err != nil {
		return 0, nil, plainError(err)
	}
	_, _ = c.in.Discard(len(data))
	if header.Type == wire.BGP_MSG_UPDATE {
		return header.Type, nil, nil
	}
	message, err := wire.ParseBGPMessage(bytes.Clone(data))
	if err != nil {
		return 0, nil, err
	}
	if notification, ok := message.Body.(*wire.BGPNotification); ok {
		return 0, nil, notificationError{notification}
	}
	return header.Type, message.Body, nil
}

// plainError leaves out the port numbers, which would make each attempt's error a new one.
func plainError(err error) error {
	switch errno, isErrno := errors.AsType[syscall.Errno](err); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errHoldExpired
	case errors.Is(err, io.EOF), errno == syscall.ECONNRESET, errno == syscall.EPIPE:
		return errClosed
	case isErrno:
		return errno
	}
	return err
}

// discardUpdates reads until the session fails or ctx ends. It calls refresh when the router asks for the routes again.
func (c *connection) discardUpdates(ctx context.Context, refresh func()) error {
	defer context.AfterFunc(ctx, c.interrupt)()
	for {
		switch kind, _, err := c.receive(); {
		case err != nil:
			return err
		case kind == wire.BGP_MSG_OPEN:
			return errUnexpected
		case kind == wire.BGP_MSG_ROUTE_REFRESH:
			refresh()
		}
	}
}

func (c *connection) send(messages ...*wire.BGPMessage) error {
	var data []byte
	for _, message := range messages {
		serialized, err := message.Serialize()
		if err != nil {
			return err
		}
		data = append(data, serialized...)
	}
	_ = c.conn.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, err := c.conn.Write(data)
	return plainError(err)
}

// close tells the router why, unless the router has ended the session. A nil cause is a planned stop.
func (c *connection) close(cause error) {
	const bfdDown = 10 // RFC 9384
	if own, ok := errors.AsType[*wire.MessageError](cause); ok {
		_ = c.send(wire.NewBGPNotificationMessage(own.TypeCode, own.SubTypeCode, own.Data))
	} else if errors.Is(cause, bfd.ErrFailed) {
		_ = c.send(wire.NewBGPNotificationMessage(wire.BGP_ERROR_CEASE, bfdDown, nil))
	} else if cause == nil {
		_ = c.send(wire.NewBGPNotificationMessage(wire.BGP_ERROR_CEASE, wire.BGP_ERROR_SUB_ADMINISTRATIVE_SHUTDOWN, nil))
	}
	if errors.Is(cause, bfd.ErrFailed) || errors.Is(cause, errHoldExpired) {
		// A route that is still queued must not reach the router when the path returns.
		_ = c.conn.SetLinger(0)
	}
	_ = c.conn.Close()
}

// notificationError is the router's reason for ending a session.
type notificationError struct{ *wire.BGPNotification }

func (e notificationError) Error() string {
	said := fmt.Sprint(wire.NewNotificationErrorCode(e.ErrorCode, e.ErrorSubcode))
	// An operator may add a few words to a shutdown (RFC 9003).
	hasWords := e.ErrorCode == wire.BGP_ERROR_CEASE &&
		(e.ErrorSubcode == wire.BGP_ERROR_SUB_ADMINISTRATIVE_SHUTDOWN || e.ErrorSubcode == wire.BGP_ERROR_SUB_ADMINISTRATIVE_RESET)
	if hasWords && len(e.Data) > 1 && int(e.Data[0]) == len(e.Data)-1 {
		said += fmt.Sprintf(", %q", text.Line(string(e.Data[1:])))
	}
	return "the router said: " + said
}
