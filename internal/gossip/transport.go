package gossip

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/sock"
)

const (
	// datagramLimit is above anything that memberlist or the election sends.
	datagramLimit = 4096
	// sendBuffer has room for the datagrams that wait for dead peers' ARP.
	sendBuffer = 4 << 20
	errorPause = 50 * time.Millisecond
)

// transport differs from memberlist's own in that everything leaves from the
// node's address, it can also listen on the VIP, and it never blocks a sender.
type transport struct {
	address   netip.AddrPort
	datagrams *net.UDPConn
	listeners []net.Listener
	drops     *Drops

	packets chan *memberlist.Packet
	streams chan net.Conn
	slots   slots

	ctx     context.Context
	stop    context.CancelFunc
	readers sync.WaitGroup
}

func listen(options Options) (*transport, error) {
	t := &transport{
		address: options.Address, drops: options.Drops,
		packets: make(chan *memberlist.Packet), streams: make(chan net.Conn),
	}
	t.ctx, t.stop = context.WithCancel(context.Background())
	if err := t.bind(options); err != nil {
		if errors.Is(err, unix.EADDRINUSE) {
			err = diag.ErrorWithFix(err, "Stop the program that has that port, or choose another gossipPort on every node.")
		}
		return nil, errors.Join(fmt.Errorf("start gossip: %w", err), t.Shutdown())
	}
	t.readers.Go(t.readDatagrams)
	for _, listener := range t.listeners {
		t.readers.Go(func() { t.acceptStreams(listener) })
	}
	return t, nil
}

func (t *transport) bind(options Options) error {
	// The VIP is mostly elsewhere. This option serves IPv6 sockets too.
	config := net.ListenConfig{Control: sock.Control(func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_FREEBIND, 1) })}
	config.SetMultipathTCP(false)
	datagrams, err := config.ListenPacket(t.ctx, "udp", t.address.String())
	if err != nil {
		return err
	}
	t.datagrams = datagrams.(*net.UDPConn)
	if err := t.datagrams.SetWriteBuffer(sendBuffer); err != nil {
		return err
	}
	if t.address.Port() == 0 { // Inspect accepts no connections
		t.address = netip.AddrPortFrom(t.address.Addr(), t.datagrams.LocalAddr().(*net.UDPAddr).AddrPort().Port())
		return nil
	}
	for _, address := range append([]netip.Addr{t.address.Addr()}, options.ListenOn...) {
		listener, err := config.Listen(t.ctx, "tcp", netip.AddrPortFrom(address, t.address.Port()).String())
		if err == nil {
			t.listeners = append(t.listeners, listener)
		} else if len(t.listeners) < 2 { // further VIPs matter only while the first one is being changed
			return err
		}
	}
	return nil
}

func (t *transport) readDatagrams() {
	buffer := make([]byte, datagramLimit)
	for {
		n, from, err := t.datagrams.ReadFromUDP(buffer)
		switch {
		case err != nil:
			if !async.Sleep(t.ctx, errorPause) {
				return
			}
		case n == 0 || hasWrongVersion(buffer[:n], 0):
			t.drops.Add(DropMalformed, from.AddrPort().Addr())
		default:
			select {
			case t.packets <- &memberlist.Packet{Buf: slices.Clone(buffer[:n]), From: from, Timestamp: time.Now()}:
			case <-t.ctx.Done():
				return
			}
		}
	}
}

func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return t.address.Addr().AsSlice(), int(t.address.Port()), nil
}

func (t *transport) WriteTo(payload []byte, to string) (time.Time, error) {
	address, err := netip.ParseAddrPort(to)
	if err != nil {
		return time.Time{}, err
	}
	var destination unix.Sockaddr = &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
	if address.Addr().Is4() {
		destination = &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	}
	// The election sends from its own loop, which must not wait for a full buffer.
	err = sock.WithDescriptor(t.datagrams, func(fd int) error { return unix.Sendto(fd, payload, unix.MSG_DONTWAIT, destination) })
	if err != nil {
		// memberlist counts this error type as the peer's failure, and so reports peers as
		// missing when the link is down.
		return time.Now(), &net.OpError{Op: "write", Net: "udp", Err: err}
	}
	return time.Now(), nil
}

func (t *transport) DialTimeout(to string, timeout time.Duration) (net.Conn, error) {
	dialer := net.Dialer{Timeout: timeout}
	if address, err := netip.ParseAddrPort(to); err == nil && address.Addr().Is4() == t.address.Addr().Is4() {
		dialer.LocalAddr = &net.TCPAddr{IP: t.address.Addr().AsSlice()}
	}
	conn, err := dialer.DialContext(t.ctx, "tcp", to)
	if err != nil {
		return nil, err
	}
	// A frozen peer must not delay a stop.
	forget := context.AfterFunc(t.ctx, func() { _ = conn.Close() })
	// memberlist sets no deadline on a user message.
	return &stream{Conn: conn, free: func() { forget() }}, conn.SetDeadline(time.Now().Add(timeout))
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }
func (t *transport) StreamCh() <-chan net.Conn           { return t.streams }

func (t *transport) Shutdown() error {
	t.stop()
	var errs []error
	if t.datagrams != nil {
		errs = append(errs, t.datagrams.Close())
	}
	for _, listener := range t.listeners {
		errs = append(errs, listener.Close())
	}
	t.readers.Wait()
	return errors.Join(errs...)
}
