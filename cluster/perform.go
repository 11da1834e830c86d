package cluster

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/cluster/election"
	"github.com/cpvip/cpvip/internal/cluster/gossip"
)

// connectTimeout ends a connect before its SYN is sent again, and before the next check.
const connectTimeout = 900 * time.Millisecond

// perform does what the machine has asked for, and reports whether that was anything.
func (l *electionLoop) perform(ctx context.Context) (acted bool) {
	for action, ok := l.machine.Next(); ok; action, ok = l.machine.Next() {
		acted = true
		l.do(ctx, action)
	}
	return acted
}

func (l *electionLoop) do(ctx context.Context, action election.Action) {
	n := l.node
	seat, vip := &n.options.Seat, n.options.VIPs[action.VIP]
	var sendErr error
	switch action.Op {
	case election.Hold:
		err := seat.Hold()
		// The link is reported afresh, or a second removal of the address would look like no change.
		l.now, l.link = clock(), nil
		l.machine.Held(l.now, err)
	case election.Release:
		l.stopWaking()
		err := seat.Release()
		l.now = clock()
		l.machine.Released(l.now, err)
		l.endHandover(err)
	case election.Evict:
		seat.Evict()
	case election.Wake:
		var waking context.Context
		waking, l.stopWaking = context.WithCancel(ctx)
		n.background.Go(func() { n.wakeClients(waking) })
	case election.Probe:
		sendErr = seat.Probe(vip)
	case election.Announce:
		sendErr = seat.Announce(vip)
	case election.AnnounceReply:
		sendErr = seat.AnnounceByReply(vip)
	case election.Connect, election.ConnectWidely:
		l.connect(ctx, action.VIP, n.options.Port)
		if action.Op == election.ConnectWidely && l.settings.ServicePort != 0 {
			l.connect(ctx, action.VIP, l.settings.ServicePort)
		}
	case election.Send:
		l.send(action.To, action.Message)
	case election.Note:
		n.logger.Info(action.Text)
	case election.HandoverFailed:
		n.logger.Warn(action.Text)
		l.endHandover(errors.New(action.Text))
	}
	if sendErr != nil {
		l.machine.SendFailed(l.now, action.Op, sendErr)
	}
}

func (l *electionLoop) send(to netip.Addr, message *election.Message) {
	recipients := l.peers
	if to.IsValid() {
		recipients = []netip.Addr{to}
	}
	if session := l.node.session.Load(); session != nil {
		session.Send(gossip.Message{Election: message}, recipients...)
	}
}

func (l *electionLoop) connect(ctx context.Context, vip int, port uint16) {
	target := netip.AddrPortFrom(l.node.options.VIPs[vip], port)
	l.node.background.Go(func() {
		dialer := net.Dialer{Timeout: connectTimeout, KeepAlive: -1}
		conn, err := dialer.DialContext(ctx, "tcp", target.String())
		if err == nil {
			_ = conn.(*net.TCPConn).SetLinger(0) // a reset leaves no socket behind on either side
			_ = conn.Close()
		}
		// A connect that this host could not even try says nothing of the seat, so it counts as taken.
		answered := err == nil || errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.ECONNRESET) ||
			errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.EADDRNOTAVAIL)
		_ = l.call(ctx, func() error {
			l.machine.Connected(l.now, vip, answered)
			return nil
		})
	})
}
