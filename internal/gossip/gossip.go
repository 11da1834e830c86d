// Package gossip is memberlist as a cluster uses it: encrypted, labelled, bound
// to one address, and carrying versioned messages.
package gossip

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

// A silent member counts as missing after three to four seconds. Failover does not
// wait for that, since it uses heartbeats.
const (
	probeInterval  = time.Second
	probeTimeout   = 400 * time.Millisecond
	suspicionMult  = 2
	gossipInterval = 500 * time.Millisecond
	syncInterval   = 10 * time.Second
	streamTimeout  = 2 * time.Second
	leaveTimeout   = 550 * time.Millisecond
)

const labelPrefix = "cpvip "

// Options describe one member.
type Options struct {
	// Address names the member too, so that nodes which share a host name, or
	// return with a new address, can still gossip.
	Address netip.AddrPort
	// Label tells the cluster from others. It is the first VIP, or was until lately.
	Label netip.Addr
	// ListenOn are VIPs through which nodes can join while this host has them.
	ListenOn []netip.Addr
	Secrets  []string
	Handler  Handler
	Drops    *Drops
	Logger   *zap.Logger
}

// Handler receives the gossip's events. Its methods must not block, or call the Session.
type Handler interface {
	// Meta, Drains and Roster are what this member tells the others.
	Meta() Meta
	Drains() []Drain
	Roster() []MemberRecord
	MemberAlive(address netip.Addr, meta Meta)
	MemberLost(address netip.Addr)
	Receive(message Message)
}

// Session is this node's membership from one address.
type Session struct {
	options Options
	list    *memberlist.Memberlist
	keyring *memberlist.Keyring
	closed  atomic.Bool
	// published is this node's metadata, as memberlist has it.
	published atomic.Pointer[[]byte]
}

// Start begins gossiping, as a cluster of one.
func Start(options Options) (*Session, error) {
	return start(options, func(s *Session, config *memberlist.Config) {
		config.Delegate, config.Events = delegate{options, s}, delegate{options, s}
	})
}

func start(options Options, adjust func(*Session, *memberlist.Config)) (*Session, error) {
	s := &Session{options: options, keyring: &memberlist.Keyring{}}
	if err := s.SetSecrets(options.Secrets); err != nil {
		return nil, err
	}
	transport, err := listen(options)
	if err != nil {
		return nil, err
	}
	config := memberlist.DefaultLANConfig()
	config.Name, config.Label = options.Address.String(), s.label()
	config.Transport, config.Keyring = transport, s.keyring
	config.BindPort, config.AdvertisePort = int(options.Address.Port()), int(options.Address.Port())
	config.ProbeInterval, config.ProbeTimeout, config.SuspicionMult = probeInterval, probeTimeout, suspicionMult
	// Without these settings, an isolated node is slow to notice that the others are missing.
	config.SuspicionMaxTimeoutMult, config.AwarenessMaxMultiplier = 1, 1
	config.GossipInterval, config.PushPullInterval, config.TCPTimeout = gossipInterval, syncInterval, streamTimeout
	config.EnableCompression = false
	adjust(s, config)
	config.Logger = log.New(logReader{options.Drops, options.Logger}, "", 0)
	if s.list, err = memberlist.Create(config); err != nil {
		return nil, errors.Join(fmt.Errorf("start gossip: %w", err), transport.Shutdown())
	}
	return s, nil
}

func (s *Session) label() string { return labelPrefix + s.options.Label.String() }

// Label returns Options.Label.
func (s *Session) Label() netip.Addr { return s.options.Label }

// Address returns the address that the session sends from.
func (s *Session) Address() netip.Addr { return s.options.Address.Addr() }

// Leave tells the members that this node is leaving. One that misses it finds out by probing.
func (s *Session) Leave() { _ = s.list.Leave(leaveTimeout) }

// Close closes the sockets.
func (s *Session) Close() {
	s.closed.Store(true)
	_ = s.list.Shutdown()
}

// Republish tells the others if Handler.Meta has changed. Call it from time to time too: memberlist
// silently drops an update that coincides with its overruling of what they know of an earlier run.
func (s *Session) Republish() {
	if !bytes.Equal(*s.published.Load(), s.options.Handler.Meta().encode()) {
		_ = s.list.UpdateNode(time.Nanosecond) // do not wait; the broadcast continues in the background
	}
}

// Why a join failed, where that can be told.
var (
	ErrNotListening = errors.New("nothing listens on its gossip port")
	ErrWrongSecret  = errors.New("it has another secret")
	// ErrOtherCluster means that the peer has another first VIP, or is another program.
	ErrOtherCluster = errors.New("it closes the connection")
	ErrNoAnswer     = errors.New("it does not answer")
)

// Join exchanges state with whatever answers at an address.
func (s *Session) Join(address netip.Addr) error {
	_, err := s.list.Join([]string{s.peer(address)})
	return joinCause(err)
}

func joinCause(err error) error {
	if err == nil {
		return nil
	}
	// memberlist flattens its errors into text.
	has := func(cause error) bool { return strings.Contains(err.Error(), cause.Error()) }
	switch {
	case has(unix.ECONNREFUSED):
		return ErrNotListening
	case strings.Contains(err.Error(), undecryptableText):
		return ErrWrongSecret
	case has(io.EOF), has(unix.ECONNRESET), has(unix.EPIPE):
		return ErrOtherCluster
	default:
		return ErrNoAnswer
	}
}

// Send sends a small message as one datagram, to a member or not.
func (s *Session) Send(message Message, to ...netip.Addr) {
	payload := s.encode(message)
	for _, address := range to {
		// A datagram that cannot be sent is treated like one that is lost.
		_ = s.list.SendToAddress(memberlist.Address{Addr: s.peer(address)}, payload)
	}
}

// Deliver sends a message of any size over TCP. It may block for a few seconds.
func (s *Session) Deliver(message Message, to netip.Addr) error {
	return s.list.SendReliable(&memberlist.Node{Addr: net.IP(to.AsSlice()), Port: s.options.Address.Port()}, s.encode(message))
}

func (s *Session) encode(message Message) []byte {
	message.From = s.Address()
	return message.encode()
}

func (s *Session) peer(address netip.Addr) string {
	return netip.AddrPortFrom(address, s.options.Address.Port()).String()
}
