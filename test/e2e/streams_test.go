package e2e

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/pires/go-proxyproto"

	"github.com/cpvip/cpvip/internal/status"
	"github.com/cpvip/cpvip/test/lab"
	"github.com/cpvip/cpvip/test/rig"
)

// longPause outlasts every timer of the relay, of which the longest gives up on
// a dead peer after 30 s and is looked at every 5 s. Past it, an hour is no different.
const longPause = 37 * time.Second

func TestStreamsSurviveSilenceStalledReadersAndHalfCloses(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Nodes: 2, Extra: `services:
  - {port: 7000, backends: [192.0.2.12], check: none}
  - {port: 7001, backends: ["192.0.2.12:7000"], check: none, idleTimeout: 5s}`})
	listener := c.Nodes[1].Listen("tcp", ":7000")
	startLoneBalancer(c)
	connect := func(port uint16) (client, server *net.TCPConn) {
		t.Helper()
		dialed, err := c.Client.Dial("tcp", netip.AddrPortFrom(rig.VIP, port).String())
		lab.Check(t, err)
		accepted, err := listener.Accept()
		lab.Check(t, err)
		for _, conn := range []net.Conn{dialed, accepted} {
			t.Cleanup(func() { _ = conn.Close() })
			_ = conn.SetDeadline(time.Now().Add(longPause + 2*lab.Patience))
		}
		return dialed.(*net.TCPConn), accepted.(*net.TCPConn)
	}
	sendAndClose := func(conn *net.TCPConn, data []byte) {
		_, _ = conn.Write(data) // The reader notices what is missing.
		_ = conn.CloseWrite()
	}
	receives := func(who string, conn *net.TCPConn, want []byte) {
		t.Helper()
		if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s read %d bytes of %d: %v", who, len(got), len(want), err)
		}
	}
	line, logs := []byte("a line\n"), make([]byte, 32<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(logs)

	silentClient, silentServer := connect(7000)
	pager, logServer := connect(7000)
	go sendAndClose(logServer, logs)
	doneClient, talkingServer := connect(7000)
	sendAndClose(doneClient, line)
	receives("the server of a half-closed client", talkingServer, line)
	talkingClient, doneServer := connect(7000)
	sendAndClose(doneServer, line)
	receives("the client of a half-closed server", talkingClient, line)
	limited, _ := connect(7001)

	time.Sleep(longPause)

	receives("a reader that had stopped", pager, logs)
	for who, ends := range map[string][2]*net.TCPConn{
		"a silent client":      {silentServer, silentClient},
		"a silent server":      {silentClient, silentServer},
		"a half-closed client": {talkingServer, doneClient},
		"a half-closed server": {talkingClient, doneServer},
	} {
		sendAndClose(ends[0], line)
		receives(who, ends[1], line)
	}
	if _, err := limited.Read(make([]byte, 1)); err == nil || os.IsTimeout(err) {
		t.Errorf("idleTimeout did not close its connection: %v", err)
	}
}

func TestBackendLearnsTheClientByProxyProtocol(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"v1", "v2"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			c := rig.New(t, rig.Options{Nodes: 2, Extra: "services: [{port: 80, backends: ['192.0.2.12:30080'], check: http, proxyProtocol: " + version + "}]"})
			strict := &proxyproto.Listener{
				Listener:   c.Nodes[1].Listen("tcp", ":30080"),
				ConnPolicy: func(proxyproto.ConnPolicyOptions) (proxyproto.Policy, error) { return proxyproto.REQUIRE, nil },
			}
			serveText(t, strict, func(r *http.Request) string { return r.RemoteAddr })
			startLoneBalancer(c).AwaitBackend("192.0.2.12:30080", status.BackendReady)
			lab.RequirePhrases(t, getText(t, c.Client, "192.0.2.100:80"), c.Client.IP.String()+":")
		})
	}
}
