//go:build vm && guest

package guest

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/vishvananda/netns"
)

const (
	vip         = "192.0.2.100"
	nodeAddress = "192.0.2.11"
	peerAddress = "192.0.2.12"
)

// lanScript joins the guest and the namespace "peer" to a bridge in the
// namespace "client".
const lanScript = `
ip netns add client
ip netns add peer
ip -n client link add br0 up type bridge
ip -n client address add 192.0.2.50/24 dev br0

ip link add lan0 up type veth peer name port0 netns client
ip -n client link set port0 master br0 up
ip address add ` + nodeAddress + `/24 dev lan0

ip -n peer link add lan0 up type veth peer name port1 netns client
ip -n client link set port1 master br0 up
ip -n peer address add ` + peerAddress + `/24 dev lan0
ip -n peer link set lo up
`

// balancerConfig sends the VIP's port 6443 to a host's port 7000.
func balancerConfig(vip, backend string) string {
	return fmt.Sprintf(`vip: %s
secret: a-secret-for-the-guest-alone
services:
  - {name: api, port: 6443, backends: ["%s:7000"]}
`, vip, backend)
}

// serveGreetings answers "balanced" on the backend's port, and "direct" on the
// wildcard address's 6443, where an apiserver would be. Then it echoes.
func serveGreetings(t *testing.T) {
	t.Helper()
	for address, greeting := range map[string]string{":7000": "balanced", ":6443": "direct"} {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Close() })
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				go func() {
					defer conn.Close()
					_, _ = io.WriteString(conn, greeting)
					_, _ = io.Copy(conn, conn)
				}()
			}
		}()
	}
}

// greeting is what a client on the LAN hears from host:port, or the error.
func greeting(address string) string {
	conn, err := dialAsClient(address)
	if err != nil {
		return err.Error()
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	_ = conn.(*net.TCPConn).CloseWrite()
	text, err := io.ReadAll(conn)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func dialAsClient(address string) (conn net.Conn, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		// Never unlocked, so that the thread ends here rather than stay in the namespace.
		runtime.LockOSThread()
		var client netns.NsHandle
		if client, err = netns.GetFromName("client"); err != nil {
			return
		}
		defer client.Close()
		if err = netns.Set(client); err == nil {
			conn, err = net.DialTimeout("tcp", address, 3*time.Second)
		}
	}()
	<-done
	return conn, err
}

// openEcho connects through the VIP, and returns a check that the connection still works.
func openEcho(t *testing.T) (check func()) {
	conn, err := dialAsClient(vip + ":6443")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	expectText := func(want string) {
		got := make([]byte, len(want))
		_ = conn.SetDeadline(time.Now().Add(patience))
		if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
			t.Fatalf("the connection gave %q, not %q: %v", got, want, err)
		}
	}
	expectText("balanced")
	return func() {
		_, _ = io.WriteString(conn, "still here")
		expectText("still here")
	}
}

func awaitGreeting(t *testing.T, host, want string) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s:6443 answers %q", host, want), func() bool { return greeting(host+":6443") == want })
}

// startPeer runs a second node, from the same config, outside systemd.
func startPeer(t *testing.T) {
	t.Helper()
	peer := exec.CommandContext(t.Context(), "ip", "netns", "exec", "peer",
		"cpvip", "run", "--node-name", "cp2", "--socket", peerSocket, "--state-dir", t.TempDir())
	log, err := os.Create("/run/peer.log")
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	peer.Stderr = log
	if err := peer.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		// It is killed with the test's context, and so leaves the VIP behind.
		_ = peer.Wait()
		sh(t, "ip -n peer address flush to "+vip)
	})
	showOnFailure(t, "tail -n 30 /run/peer.log")
	// It reads this node's config file, which the test goes on to change.
	eventually(t, "the peer has started", func() bool {
		_, err := try("cpvip probe --socket " + peerSocket)
		return err == nil
	})
}

const peerSocket = "/run/peer.sock"
