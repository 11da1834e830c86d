package direct

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/netif"
	"github.com/cpvip/cpvip/internal/sock"
	"github.com/cpvip/cpvip/internal/sockdiag"
)

// sockets finds the server's socket of a flow, and the flow of a socket. Only connection tracking knows
// both, since it changes a client's port if that client also has a connection straight to the server.
type sockets struct {
	sockdiag.Conn
	conntrack *netlink.Conn
}

func withSockets(do func(sockets) error) error {
	diag, err := sockdiag.Dial()
	if err != nil {
		return err
	}
	defer diag.Close()
	conntrack, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return fmt.Errorf("ask connection tracking: %w", err)
	}
	defer func() { _ = conntrack.Close() }()
	return do(sockets{diag, conntrack})
}

// socketOf returns ENOENT for a flow that has no socket. If connection tracking was flushed, that is the one at server.
func (s sockets) socketOf(c Connection, server netip.AddrPort) (sockdiag.Socket, error) {
	_, reply, err := s.track(nl.CTA_TUPLE_ORIG, tuple{c.Client, c.Destination})
	if errors.Is(err, unix.ENOENT) || err == nil && reply.from == c.Destination {
		reply, err = tuple{server, c.Client}, nil
	}
	if err != nil {
		return sockdiag.Socket{}, err
	}
	return s.Find(sockdiag.Connected, reply.from, reply.to)
}

// eachTranslated visits the sockets with a wanted local end whose clients asked for another address.
func (s sockets) eachTranslated(wanted func(local netip.AddrPort) bool, visit func(Connection, sockdiag.Socket) error) error {
	all, err := s.List(sockdiag.Connected, wanted)
	for _, socket := range all {
		original, reply, failed := s.track(nl.CTA_TUPLE_REPLY, tuple{socket.Local, socket.Remote})
		if failed == nil && reply.from == socket.Local && original.to.Addr() != socket.Local.Addr() {
			failed = visit(Connection{Client: original.from, Destination: original.to}, socket)
		}
		if failed != nil && !errors.Is(failed, unix.ENOENT) {
			return failed
		}
	}
	return err
}

func abortTranslated(vips []netip.Addr) error {
	return withSockets(func(s sockets) error {
		return s.eachTranslated(func(netip.AddrPort) bool { return len(vips) > 0 }, func(c Connection, socket sockdiag.Socket) error {
			if !slices.Contains(vips, c.Destination.Addr()) {
				return nil
			}
			return s.Abort(socket)
		})
	})
}

type tuple struct{ from, to netip.AddrPort }

// track returns both directions of the connection that has a tuple, or ENOENT. The libraries can only dump the whole table.
func (s sockets) track(direction uint16, t tuple) (original, reply tuple, err error) {
	encoder := netlink.NewAttributeEncoder()
	encoder.ByteOrder = binary.BigEndian
	encoder.Nested(direction, t.encode)
	attributes, err := encoder.Encode()
	if err != nil {
		return original, reply, err
	}
	const headerLength = 4
	answer, err := s.ask(netlink.Message{
		Header: netlink.Header{Type: unix.NFNL_SUBSYS_CTNETLINK<<8 | nl.IPCTNL_MSG_CT_GET, Flags: netlink.Request},
		Data:   append([]byte{byte(netif.Family(t.from.Addr())), unix.NFNETLINK_V0, 0, 0}, attributes...),
	})
	if err != nil {
		return original, reply, fmt.Errorf("ask connection tracking: %w", err)
	}
	decoder, err := netlink.NewAttributeDecoder(answer.Data[headerLength:])
	if err != nil {
		return original, reply, err
	}
	for decoder.ByteOrder = binary.BigEndian; decoder.Next(); {
		switch decoder.Type() {
		case nl.CTA_TUPLE_ORIG:
			decoder.Nested(original.decode)
		case nl.CTA_TUPLE_REPLY:
			decoder.Nested(reply.decode)
		}
	}
	return original, reply, decoder.Err()
}

// ask reads the answer itself. The kernel marks it as one of several, so the library would wait for more.
func (s sockets) ask(request netlink.Message) (answer netlink.Message, err error) {
	if _, err := s.conntrack.Send(request); err != nil {
		return answer, err
	}
	err = sock.WithDescriptor(s.conntrack, func(fd int) error {
		var buffer [2048]byte
		n, err := unix.Read(fd, buffer[:])
		if err != nil {
			return err
		}
		return answer.UnmarshalBinary(buffer[:n])
	})
	if err == nil && answer.Header.Type == netlink.Error {
		err = unix.Errno(-int32(binary.NativeEndian.Uint32(answer.Data)))
	}
	return answer, err
}

func (t *tuple) encode(e *netlink.AttributeEncoder) error {
	var source, destination uint16 = nl.CTA_IP_V6_SRC, nl.CTA_IP_V6_DST
	if t.from.Addr().Is4() {
		source, destination = nl.CTA_IP_V4_SRC, nl.CTA_IP_V4_DST
	}
	e.Nested(nl.CTA_TUPLE_IP, func(e *netlink.AttributeEncoder) error {
		e.Bytes(source, t.from.Addr().AsSlice())
		e.Bytes(destination, t.to.Addr().AsSlice())
		return nil
	})
	e.Nested(nl.CTA_TUPLE_PROTO, func(e *netlink.AttributeEncoder) error {
		e.Uint8(nl.CTA_PROTO_NUM, unix.IPPROTO_TCP)
		e.Uint16(nl.CTA_PROTO_SRC_PORT, t.from.Port())
		e.Uint16(nl.CTA_PROTO_DST_PORT, t.to.Port())
		return nil
	})
	return nil
}

func (t *tuple) decode(d *netlink.AttributeDecoder) error {
	var from, to netip.Addr
	var fromPort, toPort uint16
	for d.Next() {
		part := d.Type()
		d.Nested(func(d *netlink.AttributeDecoder) error {
			for d.Next() {
				switch field := d.Type(); {
				case part == nl.CTA_TUPLE_IP && (field == nl.CTA_IP_V4_SRC || field == nl.CTA_IP_V6_SRC):
					from, _ = netip.AddrFromSlice(d.Bytes())
				case part == nl.CTA_TUPLE_IP:
					to, _ = netip.AddrFromSlice(d.Bytes())
				case field == nl.CTA_PROTO_SRC_PORT:
					fromPort = d.Uint16()
				case field == nl.CTA_PROTO_DST_PORT:
					toPort = d.Uint16()
				}
			}
			return nil
		})
	}
	*t = tuple{netip.AddrPortFrom(from, fromPort), netip.AddrPortFrom(to, toPort)}
	return nil
}
