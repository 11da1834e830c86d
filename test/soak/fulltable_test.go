//go:build soak

package soak

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/direct"
	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

func TestFullFlowTableBreaksNoFlow(t *testing.T) {
	rig.RequireDirect(t)
	c := rig.New(t, rig.Options{Nodes: 2, NoAPIServers: true, Extra: `services:
  - {port: 7000, backends: [192.0.2.12], forwarding: direct}
  - {port: 7001, backends: [192.0.2.12], forwarding: direct, check: none}
  - {port: 7002, backends: [192.0.2.12], forwarding: direct}`})
	holder, server := c.Nodes[0], c.Nodes[1]
	rig.ServeStreams(t, server.Host, ":7000")
	server.Serve(":7002", func(conn net.Conn) { _, _ = fmt.Fprint(conn, conn.RemoteAddr()) })
	// No process may have so many descriptors, so these connections stay in the accept queue.
	server.Sysctl("net/core/somaxconn", fmt.Sprint(2*direct.MaxFlows))
	lab.Check(t, server.Do(func() error {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		t.Cleanup(func() { _ = unix.Close(fd) })
		return errors.Join(err, unix.Bind(fd, &unix.SockaddrInet4{Port: 7001}), unix.Listen(fd, 2*direct.MaxFlows))
	}))
	c.StartWith(holder)
	c.AwaitDirect()
	isSeen := func() bool {
		conn, err := c.Client.Dial("tcp", "192.0.2.100:7002")
		lab.Check(t, err)
		defer conn.Close()
		source, err := io.ReadAll(conn)
		lab.Check(t, err)
		return strings.HasPrefix(string(source), c.Client.IP.String()+":")
	}
	lab.Eventually(t, "a client goes directly", isSeen)
	streams := rig.OpenStreams(t, c.Client, soakEndpoint, rig.Load{Idle: 10, Chatty: 2})

	const hosts = 2
	for i := range hosts {
		host := c.LAN.Host(fmt.Sprint("crowd", i), fmt.Sprint("192.0.2.", 60+i))
		lab.Check(t, host.Do(func() (err error) {
			for port := 1024; port < 1024+direct.MaxFlows/hosts+100 && err == nil; port++ {
				err = connectAndVanish(port, netip.AddrPortFrom(rig.VIP, 7001))
			}
			return err
		}))
	}
	holder.AwaitStatus("the table is full", func(s status.Status) bool { return s.Services[1].Connections >= direct.MaxFlows })
	lab.Eventually(t, "a client is relayed", func() bool { return !isSeen() })
	holder.MustCLI("handover")
	streams.Finish()
}

// connectAndVanish leaves the far end connected. A socket in repair mode is closed without a packet.
func connectAndVanish(port int, to netip.AddrPort) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	if err := unix.Bind(fd, &unix.SockaddrInet4{Port: port}); err != nil {
		return err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Connect(fd, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())})
	}
	return errors.Join(err, unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_REPAIR, 1))
}
