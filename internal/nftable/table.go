// Package nftable makes and removes the nftables tables of cpvip.
package nftable

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/sock"
)

const (
	// tableOwnerFlag is NFT_TABLE_F_OWNER, from Linux 5.12.
	tableOwnerFlag = 0x2
	// batchBuffer holds the rules for the most addresses and services that a config may have.
	batchBuffer = 1 << 20
)

// Table is an empty table, with the socket that made it. Nothing queued on Conn is sent before its Flush.
type Table struct {
	*nftables.Table
	Conn   *nftables.Conn
	Socket *netlink.Conn
	// Owned means that the kernel keeps others from changing it, and drops it with the socket.
	Owned bool
}

// Name returns the name that each table of the daemon with a private port begins with.
func Name(port uint16) string { return "cpvip_" + strconv.Itoa(int(port)) }

func tableNamed(name string) *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyINet, Name: name}
}

func arpTableNamed(name string) *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyARP, Name: name}
}

// Open replaces the table with a name. It is owned only if the kernel supports that.
func Open(name string, wantOwner bool) (*Table, error) { return open(tableNamed(name), wantOwner) }

// OpenARP is Open, for a table that sees ARP and not IP.
func OpenARP(name string) (*Table, error) { return open(arpTableNamed(name), true) }

func open(named *nftables.Table, wantOwner bool) (*Table, error) {
	if err := remove(named); err != nil {
		return nil, err
	}
	conn, socket, err := dial()
	if err != nil {
		return nil, err
	}
	t := &Table{Table: named, Conn: conn, Socket: socket}
	if t.Owned = wantOwner && t.createOwned(socket) == nil; !t.Owned {
		conn.AddTable(t.Table)
	}
	return t, nil
}

// dial avoids the netlink address that equals the process id. Successive sockets
// reuse that address, and the kernel may drop the tables of one that has just closed
// after the next has made its own.
func dial() (conn *nftables.Conn, socket *netlink.Conn, err error) {
	conn, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(c *netlink.Conn) error {
		socket = c
		return c.SetWriteBuffer(batchBuffer)
	}))
	if err != nil || portID(socket) != uint32(os.Getpid()) {
		return conn, socket, err
	}
	placeholder := conn
	defer func() { _ = placeholder.CloseLasting() }()
	return dial()
}

func portID(socket *netlink.Conn) (id uint32) {
	_ = sock.WithDescriptor(socket, func(fd int) error {
		name, err := unix.Getsockname(fd)
		if address, ok := name.(*unix.SockaddrNetlink); ok {
			id = address.Pid
		}
		return err
	})
	return id
}

// createOwned sends its own batch, because the library leaves out a table's flags.
func (t *Table) createOwned(socket *netlink.Conn) error {
	attributes, err := netlink.MarshalAttributes([]netlink.Attribute{
		{Type: unix.NFTA_TABLE_NAME, Data: []byte(t.Name + "\x00")},
		{Type: unix.NFTA_TABLE_FLAGS, Data: binary.BigEndian.AppendUint32(nil, tableOwnerFlag)},
	})
	if err != nil {
		return err
	}
	subsystem := []byte{unix.AF_UNSPEC, unix.NFNETLINK_V0, 0, unix.NFNL_SUBSYS_NFTABLES}
	if _, err := socket.SendMessages([]netlink.Message{
		{Header: netlink.Header{Type: unix.NFNL_MSG_BATCH_BEGIN, Flags: netlink.Request}, Data: subsystem},
		{
			Header: netlink.Header{Type: unix.NFNL_SUBSYS_NFTABLES<<8 | unix.NFT_MSG_NEWTABLE, Flags: netlink.Request | netlink.Acknowledge | netlink.Create},
			Data:   append([]byte{byte(t.Family), unix.NFNETLINK_V0, 0, 0}, attributes...),
		},
		{Header: netlink.Header{Type: unix.NFNL_MSG_BATCH_END, Flags: netlink.Request}, Data: subsystem},
	}); err != nil {
		return err
	}
	_, err = socket.Receive()
	return err
}

// Close removes the table.
func (t *Table) Close() error {
	err := t.Conn.CloseLasting()
	if !t.Owned {
		err = errors.Join(err, remove(t.Table))
	}
	return err
}

// Remove removes a table that is not owned, if there is one.
func Remove(name string) error { return remove(tableNamed(name)) }

// RemoveARP is Remove, for a table of OpenARP.
func RemoveARP(name string) error { return remove(arpTableNamed(name)) }

func remove(table *nftables.Table) error {
	var conn nftables.Conn
	conn.DelTable(table)
	err := conn.Flush()
	// A kernel without nftables has no table to remove.
	if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EOPNOTSUPP) && !errors.Is(err, unix.EPROTONOSUPPORT) {
		return fmt.Errorf("remove the nftables table %s: %w", table.Name, err)
	}
	return nil
}
