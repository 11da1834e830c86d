package gossip

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"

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
	wanted func(netip.Addr, Meta) bool
	meta   atomic.Pointer[Meta]
}

func (i *inspector) NotifyAlive(node *memberlist.Node) error {
	if meta, err := decodeMeta(node.Meta); err == nil && i.wanted(addressOf(node), meta) {
		i.meta.Store(&meta)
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

// FindHolder asks a member, without joining, which node holds the VIPs in its cluster. It finds none if the label or the secret is wrong.
func FindHolder(member netip.AddrPort, label netip.Addr, secrets []string) (holder Meta, found bool) {
	observer := &inspector{wanted: func(_ netip.Addr, meta Meta) bool { return meta.Holding }}
	if session, err := observer.start(member.Addr(), label, secrets); err == nil {
		_, _ = session.list.Join([]string{member.String()})
		session.Close()
	}
	if meta := observer.meta.Load(); meta != nil {
		return *meta, true
	}
	return Meta{}, false
}

// Inspect asks a member about itself by TCP and by UDP, without joining. It
// needs no privileges, works beside a running node, and takes at most about five seconds.
func Inspect(member netip.AddrPort, label netip.Addr, secrets []string) (Inspection, error) {
	observer := &inspector{wanted: func(host netip.Addr, _ Meta) bool { return host == member.Addr() }}
	session, err := observer.start(member.Addr(), label, secrets)
	if err != nil {
		return Inspection{}, err
	}
	defer func() { _ = session.list.Shutdown() }()

	_, err = session.list.Join([]string{member.String()})
	result := Inspection{JoinErr: joinCause(err)}
	if meta := observer.meta.Load(); meta != nil {
		result.Meta = *meta
	}
	for try := 0; try < 3 && !result.Pinged; try++ {
		_, err = session.list.Ping(member.String(), net.UDPAddrFromAddrPort(member))
		result.Pinged = err == nil
	}
	return result, nil
}
