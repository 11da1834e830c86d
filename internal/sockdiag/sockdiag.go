// Package sockdiag lists and aborts the host's TCP sockets, whichever process owns them.
package sockdiag

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"unsafe"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// The layout of inet_diag_msg, and of the inet_diag_sockid in it and in inet_diag_req_v2.
const (
	stateStart    = 1
	idStart       = 4
	messageLength = 72

	idLength    = 48
	localStart  = 4
	remoteStart = 20
	cookieStart = 40

	infoAttribute = 2
)

// States is a set of TCP states.
type States uint32

const (
	// Established sockets carry data both ways.
	Established States = 1 << unix.BPF_TCP_ESTABLISHED
	// Open sockets are those in which one end still waits for the other.
	Open = Established | 1<<unix.BPF_TCP_SYN_SENT | 1<<unix.BPF_TCP_CLOSE_WAIT
	// Connected adds those that are opening or closing.
	Connected = Open | 1<<unix.BPF_TCP_SYN_RECV | 1<<unix.BPF_TCP_FIN_WAIT1 | 1<<unix.BPF_TCP_FIN_WAIT2 | 1<<unix.BPF_TCP_LAST_ACK | 1<<unix.BPF_TCP_CLOSING
)

// Socket is one end of a connection.
type Socket struct {
	Local, Remote netip.AddrPort
	// Sent counts only the bytes that were acknowledged.
	Sent, Received uint64

	family byte
	id     []byte
}

// Conn is for one goroutine at a time.
type Conn struct{ conn *netlink.Conn }

// Dial opens a Conn.
func Dial() (Conn, error) {
	conn, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return Conn{}, fmt.Errorf("list the connections: %w", err)
	}
	return Conn{conn}, nil
}

// Close cannot lose anything, so it reports nothing.
func (c Conn) Close() { _ = c.conn.Close() }

// List returns the sockets whose local end is wanted.
func (c Conn) List(states States, wanted func(local netip.AddrPort) bool) ([]Socket, error) {
	return c.dump(states, idOf(0, 0), wanted)
}

// ListOn returns the Open sockets whose local end has one of some addresses.
func (c Conn) ListOn(addresses []netip.Addr) ([]Socket, error) {
	return c.List(Open, func(local netip.AddrPort) bool { return slices.Contains(addresses, local.Addr()) })
}

// ListByPort has the kernel pick the sockets, which costs less where there are many. Zero matches any port.
func (c Conn) ListByPort(states States, local, remote uint16) ([]Socket, error) {
	return c.dump(states, idOf(local, remote), func(netip.AddrPort) bool { return true })
}

func (c Conn) dump(states States, id []byte, wanted func(local netip.AddrPort) bool) (sockets []Socket, err error) {
	// A wildcard listener takes IPv4 clients on an IPv6 socket, so both are listed.
	for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
		replies, err := c.conn.Execute(request(unix.SOCK_DIAG_BY_FAMILY, netlink.Dump, family, states, id))
		if err != nil {
			return nil, fmt.Errorf("list the connections: %w", err)
		}
		for _, reply := range replies {
			if socket, ok := parse(reply.Data, states); ok && wanted(socket.Local) {
				socket.readBytes(reply.Data)
				sockets = append(sockets, socket)
			}
		}
	}
	return sockets, nil
}

// Find returns the socket with two ends, or ENOENT.
func (c Conn) Find(states States, local, remote netip.AddrPort) (Socket, error) {
	id := idOf(local.Port(), remote.Port())
	copy(id[localStart:], local.Addr().AsSlice())
	copy(id[remoteStart:], remote.Addr().AsSlice())
	binary.NativeEndian.PutUint64(id[cookieStart:], ^uint64(0)) // any cookie
	var family byte = unix.AF_INET6
	if local.Addr().Is4() {
		family = unix.AF_INET
	}
	replies, err := c.conn.Execute(request(unix.SOCK_DIAG_BY_FAMILY, 0, family, states, id))
	if err != nil {
		return Socket{}, err
	}
	// Where there is no connection, the kernel finds a listener on its port.
	for _, reply := range replies {
		if socket, ok := parse(reply.Data, states); ok {
			socket.readBytes(reply.Data)
			return socket, nil
		}
	}
	return Socket{}, unix.ENOENT
}

// Abort resets a connection, unless it has ended. It fails on a kernel built without CONFIG_INET_DIAG_DESTROY.
func (c Conn) Abort(s Socket) error {
	_, err := c.conn.Execute(request(unix.SOCK_DESTROY, netlink.Acknowledge, s.family, Connected, s.id))
	if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ESTALE) {
		return fmt.Errorf("reset the connection from %s: %w", s.Remote, err)
	}
	return nil
}

func idOf(localPort, remotePort uint16) []byte {
	id := make([]byte, idLength)
	binary.BigEndian.PutUint16(id, localPort)
	binary.BigEndian.PutUint16(id[2:], remotePort)
	return id
}

func request(kind netlink.HeaderType, flags netlink.HeaderFlags, family byte, states States, id []byte) netlink.Message {
	data := binary.NativeEndian.AppendUint32([]byte{family, unix.IPPROTO_TCP, 1 << (infoAttribute - 1), 0}, uint32(states))
	return netlink.Message{Header: netlink.Header{Type: kind, Flags: netlink.Request | flags}, Data: append(data, id...)}
}

func parse(message []byte, states States) (Socket, bool) {
	if len(message) < messageLength || states>>message[stateStart]&1 == 0 {
		return Socket{}, false
	}
	family, id := message[0], message[idStart:][:idLength]
	end := func(address, port []byte) netip.AddrPort {
		ip := netip.AddrFrom4([4]byte(address))
		if family == unix.AF_INET6 {
			ip = netip.AddrFrom16([16]byte(address)).Unmap()
		}
		return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(port))
	}
	return Socket{Local: end(id[localStart:], id), Remote: end(id[remoteStart:], id[2:]), family: family, id: id}, true
}

func (s *Socket) readBytes(message []byte) {
	const sent, received = unsafe.Offsetof(unix.TCPInfo{}.Bytes_acked), unsafe.Offsetof(unix.TCPInfo{}.Bytes_received)
	attributes, _ := netlink.UnmarshalAttributes(message[messageLength:]) // a socket that is still opening has none
	for _, a := range attributes {
		if a.Type == infoAttribute && len(a.Data) >= int(received)+8 {
			s.Sent, s.Received = binary.NativeEndian.Uint64(a.Data[sent:]), binary.NativeEndian.Uint64(a.Data[received:])
		}
	}
}
