package bgp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"go.uber.org/zap"

	"github.com/cpvip/cpvip/test/lab"
)

// test/routed has real routers. The one here does what those cannot be made to do.
type scriptedRouter struct {
	t        *testing.T
	listener net.Listener
	net.Conn
}

var vips = []netip.Addr{netip.MustParseAddr("203.0.113.100")}

func newScriptedRouter(t *testing.T) *scriptedRouter {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	lab.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return &scriptedRouter{t: t, listener: listener}
}

func (r *scriptedRouter) startSpeaker(vips []netip.Addr, saved Saved) *Speaker {
	s := New(Options{VIPs: vips, Logger: zap.NewNop(), Changed: func() {}}, saved)
	s.Announce(Route{Announced: true, Prepend: 1})
	s.Configure(Settings{Routers: []Router{{Address: netip.MustParseAddrPort(r.listener.Addr().String()), AS: 65000, LocalAS: 65001, HoldTime: time.Minute}}})
	r.t.Cleanup(s.Close)
	return s
}

// accept opens a session as an old router would, with no capabilities.
func (r *scriptedRouter) accept(holdTime uint16) {
	r.t.Helper()
	_ = r.listener.(*net.TCPListener).SetDeadline(time.Now().Add(lab.Patience))
	conn, err := r.listener.Accept()
	lab.Check(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	r.Conn = conn
	open, _ := wire.NewBGPOpenMessage(65000, holdTime, netip.MustParseAddr("192.0.2.1"), nil)
	r.write(encode(open), encode(wire.NewBGPKeepAliveMessage()))
}

func encode(message *wire.BGPMessage) []byte {
	data, _ := message.Serialize()
	return data
}

func (r *scriptedRouter) write(parts ...[]byte) {
	r.t.Helper()
	_, err := r.Write(bytes.Join(parts, nil))
	lab.Check(r.t, err)
}

// await returns the body of the next message of a type, unless that is only the end of the routes.
func (r *scriptedRouter) await(kind uint8) []byte {
	r.t.Helper()
	_ = r.SetReadDeadline(time.Now().Add(lab.Patience))
	for {
		var header wire.BGPHeader
		data := make([]byte, wire.BGP_HEADER_LENGTH)
		_, err := io.ReadFull(r, data)
		lab.Check(r.t, errors.Join(err, header.DecodeFromBytes(data)))
		body := make([]byte, header.Len-wire.BGP_HEADER_LENGTH)
		_, err = io.ReadFull(r, body)
		lab.Check(r.t, err)
		if header.Type == kind && !bytes.Equal(body, make([]byte, 4)) {
			return body
		}
	}
}

func awaitFault(t *testing.T, s *Speaker, phrase string) (seen string) {
	t.Helper()
	lab.Eventually(t, "the fault says: "+phrase, func() bool {
		seen = s.Sessions()[0].Status().Reason
		return strings.Contains(seen, phrase)
	})
	return seen
}

var refresh = encode(wire.NewBGPRouteRefreshMessage(wire.AFI_IP, 0, wire.SAFI_UNICAST))

func TestAnOldRouterGetsShortASNumbersAndTheRouteAgainIfItAsks(t *testing.T) {
	r := newScriptedRouter(t)
	r.startSpeaker(vips, Saved{})
	r.accept(60)
	first := r.await(wire.BGP_MSG_UPDATE)
	if path := []byte{wire.BGP_ASPATH_ATTR_TYPE_SEQ, 2, 0xfd, 0xe9, 0xfd, 0xe9}; !bytes.Contains(first, path) || !bytes.HasSuffix(first, []byte{32, 203, 0, 113, 100}) {
		t.Errorf("the update is %x", first)
	}
	r.write(refresh)
	if second := r.await(wire.BGP_MSG_UPDATE); !bytes.Equal(first, second) {
		t.Errorf("the next is %x", second)
	}
}

func TestABadMessageEndsTheSessionWithItsReason(t *testing.T) {
	tooLong := append(bytes.Repeat([]byte{0xff}, 16), 0xff, 0xff, wire.BGP_MSG_UPDATE)
	open, _ := wire.NewBGPOpenMessage(65000, 60, netip.MustParseAddr("192.0.2.1"), nil)
	for phrase, c := range map[string]struct {
		sent []byte
		code byte
	}{
		"too long":     {tooLong, wire.BGP_ERROR_MESSAGE_HEADER_ERROR},
		"out of order": {encode(open), wire.BGP_ERROR_FSM_ERROR},
	} {
		t.Run(phrase, func(t *testing.T) {
			r := newScriptedRouter(t)
			s := r.startSpeaker(vips, Saved{})
			r.accept(60)
			r.await(wire.BGP_MSG_UPDATE)
			r.write(c.sent)
			if said := r.await(wire.BGP_MSG_NOTIFICATION); said[0] != c.code {
				t.Errorf("the notification is %x", said)
			}
			awaitFault(t, s, phrase)
			r.accept(60)
			r.await(wire.BGP_MSG_UPDATE)
		})
	}
}

func TestASilentRouterIsLeftAfterItsOwnShorterHoldTime(t *testing.T) {
	r := newScriptedRouter(t)
	s := r.startSpeaker(vips, Saved{})
	r.accept(3)
	awaitFault(t, s, "silent for the hold time")
	if state := s.Sessions()[0]; state.Announced || state.Drops != 1 {
		t.Errorf("the state is %+v", state)
	}
}

func TestARoutersWordsStayText(t *testing.T) {
	r := newScriptedRouter(t)
	s := r.startSpeaker(vips, Saved{})
	r.accept(60)
	r.await(wire.BGP_MSG_UPDATE)
	const words = "back\x1b[2J\nsoon"
	r.write(encode(wire.NewBGPNotificationMessage(wire.BGP_ERROR_CEASE, wire.BGP_ERROR_SUB_ADMINISTRATIVE_SHUTDOWN, append([]byte{byte(len(words))}, words...))))
	if seen := awaitFault(t, s, "soon"); strings.ContainsAny(seen, "\x1b\n") {
		t.Errorf("the fault is %q", seen)
	}
}

func TestASessionGoesOnAfterARestartInTheMiddleOfAMessage(t *testing.T) {
	r := newScriptedRouter(t)
	s := r.startSpeaker(vips, Saved{})
	r.accept(60)
	r.await(wire.BGP_MSG_UPDATE)
	r.write(refresh, refresh[:10])
	r.await(wire.BGP_MSG_UPDATE)
	for range 2 {
		s = r.startSpeaker(vips, s.Suspend())
		r.await(wire.BGP_MSG_UPDATE)
	}
	r.write(refresh[10:])
	r.await(wire.BGP_MSG_UPDATE)

	t.Log("with other VIPs, the families must be agreed again")
	r.startSpeaker(append(vips, netip.MustParseAddr("2001:db8::100")), s.Suspend())
	r.accept(60)
}

func TestAPasswordIsNotPrinted(t *testing.T) {
	state := State{Router: Router{Address: netip.MustParseAddrPort("192.0.2.1:179"), Password: "hunter2"}}
	if shown := fmt.Sprintf("%v %+v %+v", state, state, state.Status()); strings.Contains(shown, "hunter2") {
		t.Error(shown)
	}
}

// FuzzReceive shows that nothing which a router sends can crash the daemon.
func FuzzReceive(f *testing.F) {
	open, _ := wire.NewBGPOpenMessage(65000, 60, netip.MustParseAddr("192.0.2.1"), []wire.OptionParameterInterface{
		wire.NewOptionParameterCapability([]wire.ParameterCapabilityInterface{
			wire.NewCapFourOctetASNumber(65000), wire.NewCapMultiProtocol(wire.RF_IPv6_UC), wire.NewCapFQDN("r1", "example"),
			wire.NewCapExtendedNexthop([]*wire.CapExtendedNexthopTuple{wire.NewCapExtendedNexthopTuple(wire.RF_IPv4_UC, wire.AFI_IP6)}),
		}),
	})
	for _, seed := range [][]byte{encode(open), refresh, encode(wire.NewBGPNotificationMessage(wire.BGP_ERROR_CEASE, 2, []byte("\x02ok")))} {
		f.Add(seed[wire.BGP_HEADER_LENGTH-1], seed[wire.BGP_HEADER_LENGTH:])
	}
	f.Fuzz(func(_ *testing.T, kind byte, body []byte) {
		header, _ := (&wire.BGPHeader{Len: uint16(wire.BGP_HEADER_LENGTH + len(body)), Type: kind}).Serialize()
		c := &connection{in: bufio.NewReaderSize(bytes.NewReader(append(header, body...)), readBuffer)}
		_, parsed, err := c.receive()
		if theirs, isOpen := parsed.(*wire.BGPOpen); isOpen {
			_, err = wire.ValidateOpenMsg(theirs, 0, 65001, vips[0])
		}
		if err != nil {
			_ = err.Error()
		}
	})
}
