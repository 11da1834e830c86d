package direct

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/netif"
	"github.com/cpvip/cpvip/internal/packet"
	"github.com/cpvip/cpvip/internal/sock"
	"github.com/cpvip/cpvip/internal/steer"
)

const (
	// The marks of bpf/packet.h, which bpf/probe.h explains.
	probeTTL, probeReplyTTL = 30, 26
	// A probe arrives as if from the peer, so it avoids the ports of that node's own connections and VIP checks.
	probePorts     = 1024
	firstProbePort = sock.FirstCheckPort - probePorts
	// probeSize fills a segment even with jumbo frames.
	probeSize = 10_000
	// probeTimeout allows for one lost SYN.
	probeTimeout = 1500 * time.Millisecond

	// ClientsAnswer asks up to maxAsked clients, each askPause. Linux answers no more often than every 500 ms.
	maxAsked   = 16
	askPause   = 600 * time.Millisecond
	answerPoll = 20 * time.Millisecond
)

func controlTTL(ipv6 bool, ttl int, rest func(fd int) error) func(_, _ string, raw syscall.RawConn) error {
	level, option := unix.IPPROTO_IP, unix.IP_TTL
	if ipv6 {
		level, option = unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS
	}
	return sock.Control(func(fd int) error {
		return errors.Join(unix.SetsockoptInt(fd, level, option, ttl), sock.ResetOnClose(fd), rest(fd))
	})
}

// listen opens the far end of the probes, for each family.
func (k *Kernel) listen() (err error) {
	if k.catcher, err = steer.AttachLookup(k.objects.CpvipProbes); err != nil {
		return explain(err)
	}
	for i, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		config := net.ListenConfig{KeepAlive: -1, Control: controlTTL(i == 1, probeReplyTTL, func(int) error { return nil })}
		config.SetMultipathTCP(false) // the program can assign only plain TCP sockets
		opened, err := config.Listen(context.Background(), "tcp", address)
		if err != nil && i == 1 {
			return nil // IPv6 is switched off
		} else if err != nil {
			return err
		}
		listener := opened.(*net.TCPListener)
		k.listeners = append(k.listeners, listener)
		if err := sock.WithDescriptor(listener, func(fd int) error { return k.objects.Listeners.Put(uint32(i), uint64(fd)) }); err != nil {
			return err
		}
		k.echoing.Go(func() { echo(listener) })
	}
	return nil
}

func echo(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(answerPoll) // descriptors have run out
			continue
		}
		go func() {
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(probeTimeout))
			// The prober ends it with a reset, once it has read everything.
			data := make([]byte, probeSize)
			if _, err := io.ReadFull(conn, data); err == nil {
				_, _ = conn.Write(data)
				_, _ = conn.Read(data)
			}
		}()
	}
}

// Prove sends data both ways along the path that a client of this node's server would take if a peer held
// the VIP. self and peer are the two nodes' addresses beside the VIP. The peer must know this node's MAC address.
func (k *Kernel) Prove(ctx context.Context, endpoint netip.AddrPort, self, peer netip.Addr) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	t := k.view()
	key, _ := t.keyOf(Connection{Destination: endpoint})
	dialer := net.Dialer{KeepAlive: -1, Control: controlTTL(self.Is6(), probeTTL, func(fd int) error {
		port, err := uint16(0), error(unix.EADDRINUSE)
		for try := 0; try < probePorts && errors.Is(err, unix.EADDRINUSE); try++ {
			port = uint16(firstProbePort + k.probeSerial.Add(1)%probePorts)
			err = sock.BindTo(fd, netip.AddrPortFrom(self, port), t.byID[key.Endpoint].Interface)
		}
		if err != nil {
			return err
		}
		return k.objects.Probes.Put(uint32(bit(self.Is6()))<<16|uint32(port), &bpfProbe{Self: addressOf(self), Peer: addressOf(peer), Vip: addressOf(endpoint.Addr())})
	})}
	conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(peer, endpoint.Port()).String())
	if errno, is := errors.AsType[syscall.Errno](err); is {
		return fmt.Errorf("a test connection failed: %w", errno)
	} else if err != nil {
		return errors.New("a test connection got no answer")
	}
	defer conn.Close()
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline)
	sent, received := make([]byte, probeSize), make([]byte, probeSize)
	_, _ = rand.Read(sent)
	if _, err = conn.Write(sent); err == nil {
		_, err = io.ReadFull(conn, received)
	}
	if err != nil || !bytes.Equal(sent, received) {
		return errors.New("a test connection opened, but its data did not come back")
	}
	return nil
}

// ClientsAnswer sends keepalives on a few flows that match, until one is answered or ctx ends. An answer comes by
// way of the holder, so it shows that open flows work. asked is false if there was no flow that could be tried.
func (k *Kernel) ClientsAnswer(ctx context.Context, match func(Connection) bool) (answered, asked bool) {
	entries, _ := k.entries()
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		return e.KnowsClient == 0 || e.KnowsServer == 0 || e.ClientClosed != 0 || !match(e.Connection)
	})
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(b.Heard, a.Heard) })
	entries = entries[:min(len(entries), maxAsked)]
	hasAnswered := func(e entry) bool {
		var now bpfFlow
		return k.objects.Flows.Lookup(&e.key, &now) == nil && now.Heard != e.Heard
	}
	for len(entries) > 0 && !answered && ctx.Err() == nil {
		_ = withSockets(func(s sockets) error { // asked says whether it worked
			for _, e := range entries {
				socket, err := s.socketOf(e.Connection, e.server)
				asked = err == nil && sendKeepAlive(tuple{socket.Local, socket.Remote}, e.bpfFlow) == nil || asked
			}
			return nil
		})
		answered = async.Poll(ctx, answerPoll, time.Now().Add(askPause), func() bool { return slices.ContainsFunc(entries, hasAnswered) })
	}
	return answered, asked
}

// sendKeepAlive speaks for the server's socket, so that connection tracking translates the segment like any other.
func sendKeepAlive(ends tuple, flow bpfFlow) error {
	fd, err := unix.Socket(netif.Family(ends.from.Addr()), unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.IPPROTO_RAW)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	return packet.Segment{Source: ends.from, Destination: ends.to, Sequence: flow.ServerAcked - 1, Acknowledgement: flow.ClientNext, Flags: packet.ACK}.Send(fd)
}
