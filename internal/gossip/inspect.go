package gossip

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"sync"

	"github.com/hashicorp/memberlist"
	"go.uber.org/zap"

	"github.com/cpvip/cpvip/internal/netif"
)

// Inspection is the result of Inspect.
type Inspection struct {
	// JoinErr is as from Session.Join. If it is nil, Meta is the member's metadata.
	JoinErr error
	Meta    Meta
	// Pinged means that the member answered a datagram, which also requires the right secret.
	Pinged bool
}

// inspector rejects every node, including itself, so that the member it exchanges lists with learns of no new node.
type inspector struct {
	mu   sync.Mutex
	seen map[netip.Addr]Meta
}

func (i *inspector) NotifyAlive(node *memberlist.Node) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if meta, err := decodeMeta(node.Meta); err == nil {
		i.seen[addressOf(node)] = meta
	}
	return errors.New("only inspecting")
}

func (i *inspector) start(toward, label netip.Addr, secrets []string) (*Session, error) {
	source, err := netif.SourceToward(toward)
	if err != nil {
		return nil, fmt.Errorf("find a route to %s: %w", toward, err)
	}
	options := Options{Address: netip.AddrPortFrom(source, 0), Label: label, Secrets: secrets, Drops: &Drops{}, Logger: zap.NewNop()}
	return start(options, func(_ *Session, config *memberlist.Config) { config.Name, config.Alive = "inspector", i })
}

// list returns the nodes that a member takes for alive. The error is as from Session.Join.
func (i *inspector) list(session *Session, member netip.AddrPort) (map[netip.Addr]Meta, error) {
	_, err := session.list.Join([]string{member.String()})
	i.mu.Lock()
	defer i.mu.Unlock()
	defer clear(i.seen)
	return maps.Clone(i.seen), joinCause(err)
}

// FindHolder asks a member, without joining, which node holds the VIPs in its cluster. It finds none if the label or the secret is wrong.
func FindHolder(ctx context.Context, member netip.AddrPort, label netip.Addr, secrets []string) (holder Meta, found bool) {
	observer := inspector{seen: map[netip.Addr]Meta{}}
	session, err := observer.start(member.Addr(), label, secrets)
	if err != nil {
		return Meta{}, false
	}
	defer session.Close()
	defer context.AfterFunc(ctx, session.Close)()
	named, _ := observer.list(session, member)
	for host, meta := range named {
		// For some seconds, a member still lists a holder that has gone on to another label.
		if meta.Holding && host != member.Addr() {
			own, _ := observer.list(session, netip.AddrPortFrom(host, member.Port()))
			meta = own[host]
		}
		if meta.Holding {
			return meta, true
		}
	}
	return Meta{}, false
}

// Inspect asks a member about itself by TCP and by UDP, without joining. It
// needs no privileges, works beside a running node, and takes at most about five seconds.
func Inspect(member netip.AddrPort, label netip.Addr, secrets []string) (Inspection, error) {
	observer := inspector{seen: map[netip.Addr]Meta{}}
	session, err := observer.start(member.Addr(), label, secrets)
	if err != nil {
		return Inspection{}, err
	}
	defer func() { _ = session.list.Shutdown() }()

	named, err := observer.list(session, member)
	result := Inspection{JoinErr: err, Meta: named[member.Addr()]}
	for try := 0; try < 3 && !result.Pinged; try++ {
		_, err = session.list.Ping(member.String(), net.UDPAddrFromAddrPort(member))
		result.Pinged = err == nil
	}
	return result, nil
}
