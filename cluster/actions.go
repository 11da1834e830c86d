package cluster

import (
	"context"
	"errors"
	"net/netip"

	"github.com/cpvip/cpvip/cluster/internal/election"
	"github.com/cpvip/cpvip/internal/gossip"
)

// perform runs the machine's pending actions, and reports whether there were any.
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
		// Report the link again, or a second removal of the address would look like no change.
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
	case election.Route:
		n.options.Routing.Advertise(Route{Present: action.Present, Preference: Preference(action.Preference)})
	case election.Wake:
		var waking context.Context
		waking, l.stopWaking = context.WithCancel(ctx)
		n.background.Go(func() { n.Wake(waking, n.clients.toWake(n.options.VIPs), "the last holder's") })
	case election.Probe:
		sendErr = seat.Probe(vip)
	case election.Announce:
		sendErr = seat.Announce(vip)
	case election.AnnounceReply:
		sendErr = seat.AnnounceByReply(vip)
	case election.Connect, election.ConnectAllPorts:
		l.connectToVIP(ctx, action)
	case election.Check:
		l.check(ctx, action)
	case election.Retest:
		l.retest(ctx, action)
	case election.CheckConnectivity:
		l.checkConnectivity(ctx)
	case election.Ping, election.PingAllPorts:
		l.pingMember(ctx, action)
	case election.PingClients:
		l.pingClients(ctx)
	case election.ProbeHost, election.ProbeClient:
		l.probeHost(ctx, action)
	case election.HostDied:
		if n.options.HostDied != nil {
			n.background.Go(func() { n.options.HostDied(action.To) })
		}
	case election.Send:
		l.send(action.To, action.Message)
	case election.Log:
		n.logger.Info(action.Text, action.Topic.Field())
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
	l.node.members.Send(gossip.Message{Election: message.Encode()}, recipients...)
}
