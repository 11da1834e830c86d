package bgp

import (
	"net"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/internal/bfd"
	"github.com/cpvip/cpvip/internal/netif"
	"github.com/cpvip/cpvip/internal/reexec"
)

// SavedSession is an established session that the next program goes on with. The router notices nothing.
type SavedSession struct {
	Router Router
	FD     int
	Terms  Terms
	// Unread is the start of a message that has not arrived whole.
	Unread []byte
	Drops  uint64
}

// suspend returns nil if the session cannot be kept.
func (s *session) suspend(c *connection, watch *bfd.Session) *SavedSession {
	defer c.conn.Close()
	if c.BFD = nil; watch != nil {
		c.BFD = watch.Suspend(netif.RestartLeaseTime)
	}
	fd, err := reexec.Keep(c.conn)
	if err != nil {
		s.speaker.options.Logger.Warn("cannot keep the BGP session with "+s.router.String()+" for the next program", zap.Error(err))
		return nil
	}
	unread, _ := c.in.Peek(c.in.Buffered())
	return &SavedSession{Router: s.router, FD: fd, Terms: c.Terms, Unread: unread, Drops: s.snapshot().Drops}
}

// resume returns nil if the session has to be established again.
func (s *session) resume(saved SavedSession) *connection {
	defer reexec.Close(saved.FD)
	s.state.Drops = saved.Drops
	file, err := reexec.File(saved.FD)
	if err != nil {
		return nil
	}
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil
	}
	c := newConnection(conn.(*net.TCPConn), saved.Unread)
	c.Terms = saved.Terms
	s.noteEstablished(c)
	return c
}
