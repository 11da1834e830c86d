package membership

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/events"
	"github.com/cpvip/cpvip/internal/gossip"
)

const (
	// refreshInterval is how often the host's address is checked, and missing members are tried.
	refreshInterval = time.Second
	// goodbyeTimeout is how long a member that does not answer may delay a stop.
	goodbyeTimeout = 300 * time.Millisecond
)

// reconcile follows the host's address, publishes changes, and rejoins missing
// members, which memberlist never does by itself.
func (m *Membership) reconcile(ctx context.Context) {
	if session := m.session.Load(); session != nil {
		m.followLabel(session)
	}
	err := cmp.Or(m.relabel(), m.followAddress())
	m.sessionErr.Store(&err)
	m.reviewAbsent()
	session := m.session.Load()
	if session == nil {
		return
	}
	session.Republish()
	for _, other := range m.Others() {
		if !other.Alive || other.restored {
			m.join(ctx, session, other.Address)
		}
	}
	if m.options.Seeds != nil {
		for _, seed := range m.options.Seeds() {
			m.join(ctx, session, seed)
		}
	}
}

func (m *Membership) startSession(address netip.Addr) error {
	m.moveTo(address)
	var listenOn []netip.Addr
	if m.options.ListenOnVIP {
		listenOn = m.options.VIPs
	}
	session, err := gossip.Start(gossip.Options{
		Address: netip.AddrPortFrom(address, m.options.Port), Label: *m.label.Load(), ListenOn: listenOn,
		Secrets: m.settings.Load().Secrets, Handler: handler{m}, Drops: &m.Drops, Logger: m.options.Logger,
	})
	if err != nil {
		return err
	}
	m.session.Store(session)
	m.changed()
	return session.SetSecrets(m.settings.Load().Secrets) // Configure may have run in between
}

func (m *Membership) leave() {
	session := m.session.Load()
	if session == nil {
		return
	}
	leaving := !m.suspended.Load()
	if leaving && !m.failed.Load() {
		m.sayGoodbye(session)
	}
	if m.session.Store(nil); leaving {
		session.Leave()
	}
	session.Close()
	m.changed()
}

// sayGoodbye is needed because, to memberlist's callbacks, leaving looks like dying.
// A member that misses it hears of it from the others.
func (m *Membership) sayGoodbye(session *gossip.Session) {
	goodbye := gossip.Message{Leaving: m.Meta().Boot}
	for _, other := range m.Others() {
		session.Send(goodbye, other.Address)
	}
	// A busy memberlist reads its newest datagram first, so the leave must wait until this has been read.
	ctx, cancel := context.WithTimeout(context.Background(), goodbyeTimeout)
	defer cancel()
	m.tellOthers(ctx, goodbye)
}

// join runs in the background, since an address that does not answer takes
// seconds. Each address is tried at most once a second.
func (m *Membership) join(ctx context.Context, session *gossip.Session, address netip.Addr) {
	if _, busy := m.joining.LoadOrStore(address, true); busy {
		return
	}
	m.background.Go(func() {
		defer m.joining.Delete(address)
		err := session.Join(address)
		// One that is restarting too gets a second try.
		if err != nil && m.isRestored(address) && async.Sleep(ctx, refreshInterval) {
			err = session.Join(address)
		}
		if m.session.Load() != session {
			return
		}
		if err != nil && m.isRestored(address) {
			handler{m}.MemberLost(address)
		}
		if err == nil && m.introduced.Swap(session) != session {
			m.introduce(session)
		}
		m.setJoinError(address, err)
		m.searchLabel(ctx, session, address, err)
		async.Sleep(ctx, refreshInterval*9/10)
	})
}

// introduce follows a session's first join. In that one, the others ignored this node's metadata if they still had
// its last run's. memberlist has now overruled that record, and would take up to a second to tell them by itself.
func (m *Membership) introduce(session *gossip.Session) {
	for _, other := range m.Others() {
		if other.Alive {
			m.background.Go(func() { _ = session.Join(other.Address) })
		}
	}
}

// handler receives the session's callbacks.
type handler struct{ *Membership }

func (h handler) Drains() []gossip.Drain { return h.drains.Records() }

func (h handler) MemberAlive(address netip.Addr, meta gossip.Meta) {
	if h.setAlive(address, meta) {
		h.options.Logger.Info(fmt.Sprintf("%s (%s) joined", meta.Name, address), events.Member(meta.Name, events.Joined).Field())
	}
	h.changed()
}

func (h handler) MemberLost(address netip.Addr) {
	switch record := h.setMissing(address); {
	case record.Departure == gossip.Left:
		h.options.Logger.Info(fmt.Sprintf("%s (%s) left: its cpvip was stopped", record.Name, address), events.Member(record.Name, events.Left).Field())
	case record.Valid():
		h.options.Logger.Warn(fmt.Sprintf("%s (%s) is missing: it stopped answering gossip", record.Name, address), events.Member(record.Name, events.Missing).Field())
	}
	h.reviewAbsent()
	h.changed()
}

func (h handler) Receive(message gossip.Message) {
	h.MergeDrains(message.Drains)
	h.mergeRoster(message.Roster, time.UnixMilli(message.Clock))
	if message.Leaving != 0 {
		h.noteLeaving(message.From, message.Leaving)
	}
	switch {
	case message.Relabel == h.options.VIPs[0]:
		h.label.Store(&message.Relabel)
		h.Refresh()
	case message.Request != nil:
		select {
		case h.requests <- message:
		default:
			h.Drops.Add(gossip.DropOverload, message.From)
		}
	case message.Reply != nil:
		h.completeRequest(*message.Reply)
	case h.options.Receive != nil:
		h.options.Receive(message)
	}
}
