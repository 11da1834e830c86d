package lab_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/mdlayher/arp"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/test/lab"
)

// brief is how long a test waits for something that must not happen.
const brief = 200 * time.Millisecond

func threeHosts(t *testing.T) (lan *lab.LAN, a, b, c *lab.Host) {
	t.Parallel()
	lan = lab.New(t)
	a = lan.Host("a", "192.0.2.1", "2001:db8::1")
	b = lan.Host("b", "192.0.2.2", "2001:db8::2")
	c = lan.Host("c", "192.0.2.3", "2001:db8::3")
	for _, host := range []*lab.Host{a, b, c} {
		host.Listen("tcp", ":80")
	}
	return lan, a, b, c
}

func reaches(from *lab.Host, to netip.Addr, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	conn, err := from.DialContext(ctx, "tcp", netip.AddrPortFrom(to, 80).String())
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func wantPath(t *testing.T, from *lab.Host, to netip.Addr) {
	t.Helper()
	lab.Eventually(t, from.Name+" reaches "+to.String(), func() bool { return reaches(from, to, time.Second) })
}

func wantNoPath(t *testing.T, from *lab.Host, to netip.Addr) {
	t.Helper()
	if reaches(from, to, brief) {
		t.Errorf("%s reaches %s", from, to)
	}
}

func TestNewHostLosesNoFrame(t *testing.T) {
	_, a, b, _ := threeHosts(t)
	requests := a.Tap(func(f lab.Frame) bool { return f.Sent && f.ARP() != nil && f.ARP().Operation == arp.OperationRequest })
	if !reaches(a, b.IP, lab.Patience) || !reaches(a, b.IP6, lab.Patience) {
		t.Fatal("a does not reach b")
	}
	lab.Eventually(t, "the tap sees ARP", func() bool { return len(requests.Frames()) > 0 })
	if n := len(requests.Peak(time.Minute)); n != 1 {
		t.Errorf("a asked for b %d times, want once", n)
	}
	if got := a.Neighbor(b.IP); !bytes.Equal(got, b.MAC) {
		t.Errorf("a has %s for b, want %s", got, b.MAC)
	}
	if _, err := a.Dial("tcp", "203.0.113.1:80"); !errors.Is(err, unix.ENETUNREACH) {
		t.Errorf("dialling off the LAN gave %v, want no route", err)
	}
}

func TestLinkFaults(t *testing.T) {
	_, a, b, _ := threeHosts(t)
	hasCarrier := func() bool { return b.Link().Attrs().RawFlags&unix.IFF_LOWER_UP != 0 }
	b.Detach()
	wantNoPath(t, a, b.IP)
	if !hasCarrier() || b.Connected() {
		t.Error("a detached host must keep its carrier, and not count as connected")
	}
	b.Attach()
	wantPath(t, a, b.IP)

	b.CutCarrier()
	if hasCarrier() {
		t.Error("the carrier is still up")
	}
	b.RestoreCarrier()
	wantPath(t, a, b.IP)

	index := b.Link().Attrs().Index
	b.Recreate()
	if b.Link().Attrs().Index == index {
		t.Error("the interface kept its index")
	}
	wantPath(t, a, b.IP6)
}

func TestSwitchFaults(t *testing.T) {
	lan, a, b, c := threeHosts(t)
	heal := lan.Partition([]*lab.Host{a}, []*lab.Host{b})
	wantNoPath(t, a, b.IP)
	wantNoPath(t, b, a.IP6)
	wantPath(t, c, a.IP)
	heal()
	wantPath(t, a, b.IP)

	lan.Block(a, nil, lab.TCP, 80)
	wantNoPath(t, a, b.IP)
	wantNoPath(t, a, c.IP6)
	wantPath(t, b, a.IP)
	lan.Heal()
	wantPath(t, a, c.IP6)
}

func TestDropIsOneWay(t *testing.T) {
	lan, a, b, _ := threeHosts(t)
	lan.Drop(nil, a)
	wantNoPath(t, a, b.IP)
	lab.Eventually(t, "b hears a", func() bool { return b.Neighbor(a.IP) != nil })
	if mac := a.Neighbor(b.IP); mac != nil {
		t.Errorf("a learnt %s", mac)
	}
}

func TestHostsBehindOthers(t *testing.T) {
	_, a, b, _ := threeHosts(t)
	listener := b.Listen("tcp", ":81")
	for _, kind := range []lab.Gateway{lab.Routed, lab.Firewall, lab.Masquerade} {
		inner := a.Behind("inner", kind)
		inner.Listen("tcp", ":80")
		wantPath(t, inner, b.IP6)
		conn, err := inner.Dial("tcp", "192.0.2.2:81")
		if err != nil {
			t.Fatal(err)
		}
		accepted, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		if hidden := strings.HasPrefix(accepted.RemoteAddr().String(), "192.0.2.1:"); hidden != (kind == lab.Masquerade) {
			t.Errorf("behind gateway %d, the client comes from %s", kind, accepted.RemoteAddr())
		}
		conn.Close()
		accepted.Close()
		if kind == lab.Routed {
			wantPath(t, b, inner.IP)
			continue
		}
		wantNoPath(t, b, inner.IP)
		a.FlushRuleset()
		wantPath(t, b, inner.IP)
	}
}

func TestRecordedDatagramsCanBeReplayed(t *testing.T) {
	_, a, b, _ := threeHosts(t)
	receiver := b.ListenPacket("udp", ":53")
	if err := receiver.SetDeadline(time.Now().Add(lab.Patience)); err != nil {
		t.Fatal(err)
	}
	for _, to := range []netip.Addr{b.IP, b.IP6} {
		tap := a.Tap(func(f lab.Frame) bool { return f.UDP() != nil })
		if _, err := a.ListenPacket("udp", ":0").WriteTo([]byte("odd"), &net.UDPAddr{IP: to.AsSlice(), Port: 53}); err != nil {
			t.Fatal(err)
		}
		lab.Eventually(t, "the tap sees the datagram", func() bool { return len(tap.Frames()) == 1 })
		a.Send(tap.Frames()[0].Data)
		for range 2 {
			buffer := make([]byte, 16)
			if n, _, err := receiver.ReadFrom(buffer); err != nil || string(buffer[:n]) != "odd" {
				t.Fatalf("%s read %q, %v", to, buffer[:n], err)
			}
		}
	}
}
