package membership

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cpvip/cpvip/internal/gossip"
)

// requestBacklog is how many requests are answered at once, and how many more may wait.
const requestBacklog = 16

// tellTimeout is how long a change waits for the other members.
const tellTimeout = time.Second

// completeRequest gives a reply to the Ask that waits for it, if any.
func (m *Membership) completeRequest(reply gossip.Reply) {
	if waiter, ok := m.waiting.LoadAndDelete(reply.ID); ok {
		waiter.(chan gossip.Reply) <- reply
	}
}

// Ask passes a request to the Options.Answer of the member at an address, and
// returns its reply. The request also carries this node's drains and roster.
// Give ctx a deadline, since the request is not repeated if the reply is lost.
func (m *Membership) Ask(ctx context.Context, member netip.Addr, request gossip.Request) ([]byte, error) {
	return m.ask(ctx, member, request, gossip.Message{})
}

func (m *Membership) ask(ctx context.Context, member netip.Addr, request gossip.Request, message gossip.Message) ([]byte, error) {
	request.ID = rand.Uint64()
	message.Request, message.Drains, message.Roster = &request, m.drains.Records(), m.Roster()
	replies := make(chan gossip.Reply, 1)
	m.waiting.Store(request.ID, replies)
	defer m.waiting.Delete(request.ID)
	// Delivery ignores ctx, but ends by itself within seconds.
	go func() {
		if err := m.Deliver(message, member); err != nil {
			m.completeRequest(gossip.Reply{ID: request.ID, Error: fmt.Sprintf("cannot ask %s: %v", member, err)})
		}
	}()
	select {
	case reply := <-replies:
		if reply.Error != "" {
			return nil, errors.New(reply.Error)
		}
		return reply.Body, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("%s did not reply: %w", member, ctx.Err())
	}
}

// tellOthers gives a message, with the drains and the roster, to the members that are alive.
func (m *Membership) tellOthers(ctx context.Context, message gossip.Message) {
	ctx, cancel := context.WithTimeout(ctx, tellTimeout)
	defer cancel()
	var told sync.WaitGroup
	for _, other := range m.Others() {
		if other.Alive {
			// Any reply, even a refusal, shows that it has arrived.
			told.Go(func() { _, _ = m.ask(ctx, other.Address, gossip.Request{}, message) })
		}
	}
	told.Wait()
}

func (m *Membership) answerRequests(ctx context.Context) {
	var answers errgroup.Group
	answers.SetLimit(requestBacklog)
	for {
		select {
		case message := <-m.requests:
			answers.Go(func() error {
				body, err := m.options.Answer(ctx, *message.Request)
				reply := gossip.Reply{ID: message.Request.ID, Body: body}
				if err != nil {
					reply.Error = err.Error()
				}
				return m.Deliver(gossip.Message{Reply: &reply}, message.From)
			})
		case <-ctx.Done():
			_ = answers.Wait() // a member that got no reply times out by itself
			return
		}
	}
}
