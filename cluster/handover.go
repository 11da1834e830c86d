package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/cpvip/cpvip/cluster/internal/election"
	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/gossip"
)

const (
	// handoverTimeout is longer than the holder needs to try all of its candidates.
	handoverTimeout = 10 * time.Second
	holderWait      = 2 * time.Second
	holderPoll      = 2 * time.Millisecond
)

// Handover moves the VIPs to the member at an address, or to the next in line
// if to is unset. It works from any node, and returns the new holder's name
// once this node has heard of it.
func (n *Node) Handover(ctx context.Context, to netip.Addr) (holder string, err error) {
	ctx, cancel := context.WithTimeout(ctx, holderWait+handoverTimeout+2*n.settings.Load().FailoverTime)
	defer cancel()
	// A node that has just started, or whose holder has just changed, hears one soon.
	var before election.State
	async.Poll(ctx, holderPoll, time.Now().Add(holderWait+n.settings.Load().FailoverTime), func() bool {
		before = n.loop.state()
		return before.Holding || before.Heard
	})
	request := election.HandoverRequest{Ticket: before.Ticket, To: to}
	switch {
	case !before.Holding && !before.Heard:
		return "", errors.New("this node hears no holder to ask: `cpvip status` shows why")
	case before.Holder == to:
		return before.HolderName, nil
	case before.Holding:
		err = n.loop.handOver(ctx, request)
	default:
		payload, _ := json.Marshal(request) // no field's type can fail
		_, err = n.members.Ask(ctx, before.Holder, gossip.Request{Handover: payload})
	}
	if err != nil {
		return "", err
	}
	for {
		now := n.loop.state()
		switch {
		case !now.Holder.IsValid() || now.HolderSince == before.HolderSince:
		case now.Holder == before.Holder || to.IsValid() && now.Holder != to:
			return "", fmt.Errorf("the successor did not take the VIP, so %s did: see the successor's log", now.HolderName)
		default:
			return now.HolderName, nil
		}
		if !async.Sleep(ctx, holderPoll) {
			return "", fmt.Errorf("%s released the VIP, and no new holder has been heard: %w", before.HolderName, ctx.Err())
		}
	}
}

// handOver returns once this node has released the VIPs, or has found no successor.
func (l *electionLoop) handOver(ctx context.Context, request election.HandoverRequest) error {
	done := make(chan error, 1)
	err := l.call(ctx, func() error {
		err := l.machine.Handover(l.now, request.Ticket, request.To)
		if err == nil {
			l.handoverDone = done
		}
		return err
	})
	if err != nil {
		return err
	}
	return l.await(ctx, done)
}

func (l *electionLoop) endHandover(err error) {
	if l.handoverDone != nil {
		l.handoverDone <- err
		l.handoverDone = nil
	}
}
