package gossip

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"net"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/hashicorp/memberlist"
)

var (
	cp1 = netip.MustParseAddr("192.0.2.11")
	vip = netip.MustParseAddr("192.0.2.100")
)

// version1 is what the first release sends. Every later one must read it the same.
var version1 = map[string]Message{
	`{"v":1,"from":"192.0.2.11","election":{"kind":"grant","name":"cp1","boot":7,"seq":9}}`: {
		Election: []byte(`{"kind":"grant","name":"cp1","boot":7,"seq":9}`),
	},
	`{"v":1,"from":"192.0.2.11","request":{"id":1,"handover":{"ticket":{"boot":7,"seq":8},"to":"192.0.2.11"},"body":"e30="},"drains":[{"host":"192.0.2.11","version":6,"drained":true}]}`: {
		Request: &Request{ID: 1, Handover: []byte(`{"ticket":{"boot":7,"seq":8},"to":"192.0.2.11"}`), Body: []byte("{}")},
		Drains:  []Drain{{Host: cp1, Version: 6, Drained: true}},
	},
	`{"v":1,"from":"192.0.2.11","reply":{"id":1,"error":"no","body":"e30="}}`: {Reply: &Reply{ID: 1, Error: "no", Body: []byte("{}")}},
	`{"v":1,"from":"192.0.2.11","clients":{"boot":7,"seq":1,"packed":"BMAAAmQZK8AAAgucQA=="}}`: {
		Clients: packed(7, 1, netip.AddrPortFrom(vip, 6443), netip.AddrPortFrom(cp1, 40000)),
	},
}

func packed(boot, seq uint64, local, remote netip.AddrPort) *Clients {
	clients := &Clients{Boot: boot, Seq: seq}
	clients.Add(local, remote)
	return clients
}

func TestVersion1IsWrittenAndReadUnchanged(t *testing.T) {
	for text, want := range version1 {
		want.Version, want.From = 1, cp1
		if got := string(want.encode()); got != text {
			t.Errorf("wrote %s\nwant  %s", got, text)
		}
		if got, err := decodeMessage([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s read as %+v, %v", text, got, err)
		}
	}
	const text = `{"v":1,"name":"cp1","release":"0.1.0","config":"9f2c","boot":7,"mac":[2,0,0,0,0,1],` +
		`"eligible":true,"faulty":true,"serving":true,"holding":true,"proxyARP":true,"probesDropped":true,"unreachable":true}`
	if meta, err := decodeMeta([]byte(text)); err != nil || string(meta.encode()) != text {
		t.Errorf("the metadata came back as %s, %v", meta.encode(), err)
	}
}

func TestKeyIsDerivedAsInVersion1(t *testing.T) {
	s := &Session{options: Options{Label: vip}, keyring: &memberlist.Keyring{}}
	for _, secrets := range [][]string{{"old"}, {"old", "x", "a-long-random-secret"}, {"a-long-random-secret", "x"}} {
		if err := s.SetSecrets(secrets); err != nil || len(s.keyring.GetKeys()) != len(secrets) {
			t.Fatalf("%d keys for %v: %v", len(s.keyring.GetKeys()), secrets, err)
		}
	}
	// HKDF-SHA256 of the secret, with the salt "cpvip 192.0.2.100".
	if got := hex.EncodeToString(s.keyring.GetPrimaryKey()); got != "c98b9af7bebf6bd8d1d253e1288d581bfe4ef5941af3731cbbc028d41ac77872" {
		t.Errorf("the key is %s", got)
	}
}

func TestLaterVersionsAreRead(t *testing.T) {
	got, err := decodeMessage([]byte(`{"v":2,"from":"192.0.2.11","new":{"a":[1]},"election":{"kind":"heartbeat","seq":8,"priority":5}}`))
	if err != nil || string(got.Election) != `{"kind":"heartbeat","seq":8,"priority":5}` {
		t.Errorf("read %+v, %v", got, err)
	}
	if meta, err := decodeMeta([]byte(`{"v":2,"name":"cp1","zone":"a"}`)); err != nil || meta.Name != "cp1" {
		t.Errorf("read %+v, %v", meta, err)
	}
}

func TestMalformedMessagesAreRefused(t *testing.T) {
	for _, text := range []string{
		``, `[]`, `{"from":"192.0.2.11"}`, `{"v":1}`, `{"v":1,"from":"224.0.0.1"}`,
		`{"v":1,"from":"192.0.2.11","drains":[{"drained":true}]}`,
	} {
		if _, err := decodeMessage([]byte(text)); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}

func TestStreamsOfAnotherEncryptionVersionAreRefused(t *testing.T) {
	// A dialled stream's reply has no label.
	for _, label := range []string{"", "\xf4\x05cpvip"} {
		for version, want := range []error{errEncryptionVersion, nil} {
			near, far := net.Pipe()
			go func() {
				_, _ = io.WriteString(far, label+"\x0a\x00\x00\x00\x20"+string(rune(version))+"ciphertext")
				_ = far.Close()
			}()
			if _, err := io.ReadAll(iotest.OneByteReader(&stream{Conn: near})); !errors.Is(err, want) {
				t.Errorf("label %q, version %d: %v", label, version, err)
			}
			_ = near.Close()
		}
	}
}

func FuzzDecodeMessage(f *testing.F) {
	for text := range version1 {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		message, err := decodeMessage(payload)
		if err != nil {
			return
		}
		again, err := decodeMessage(message.encode())
		if err != nil || !bytes.Equal(again.encode(), message.encode()) {
			t.Errorf("%s came back as %s, %v", message.encode(), again.encode(), err)
		}
	})
}

func FuzzMeta(f *testing.F) {
	f.Add("cp1")
	f.Add(strings.Repeat("<é\x00", 300))
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = decodeMeta([]byte(text))
		payload := Meta{Name: text, Release: text, ConfigHash: text, SharedConfigHash: text}.encode()
		if _, err := decodeMeta(payload); err != nil || len(payload) > memberlist.MetaMaxSize {
			t.Errorf("%d bytes: %v", len(payload), err)
		}
	})
}

func FuzzClients(f *testing.F) {
	f.Add(packed(0, 0, netip.MustParseAddrPort("[2001:db8::100]:443"), netip.MustParseAddrPort("[2001:db8::50]:40000")).Packed)
	f.Add([]byte{4, 1, 2})
	f.Fuzz(func(t *testing.T, payload []byte) {
		var again Clients
		for local, remote := range (&Clients{Packed: payload}).All {
			again.Add(local, remote)
		}
		if !bytes.HasPrefix(payload, again.Packed) {
			t.Errorf("%x came back as %x", payload, again.Packed)
		}
	})
}

func TestFullestMetaFits(t *testing.T) {
	all := ServiceList{Names: make([]string, MaxServices)}.All()
	long := strings.Repeat("x", textLimit)
	meta := Meta{
		Name: long, Release: long, ConfigHash: long, SharedConfigHash: long, Boot: math.MaxUint64, MAC: [6]byte{255, 255, 255, 255, 255, 255},
		Eligible: true, Faulty: true, Unsteady: true, Holding: true, Serving: true, ProxyARP: true, ProbesDropped: true, Unreachable: true,
		Services: math.MaxUint64, NoBackend: all, Unreached: all,
	}
	got, err := decodeMeta(meta.encode())
	if err != nil || got.NoBackend != all || got.Unreached != all || len(got.ConfigHash) < 8 || len(got.SharedConfigHash) < 8 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestSetsOfServicesKeepTheirText(t *testing.T) {
	var want ServiceSet
	for _, service := range []int{0, 9, 65} {
		want.Add(service)
	}
	const text = `"noBackend":"010200000000000002"`
	payload := Meta{NoBackend: want}.encode()
	if got, err := decodeMeta(payload); err != nil || got.NoBackend != want || !strings.Contains(string(payload), text) {
		t.Errorf("%s read as %+v, %v", payload, got, err)
	}
	for _, bad := range []string{"0", "zz", strings.Repeat("01", 33)} {
		if _, err := decodeMeta([]byte(`{"v":1,"noBackend":"` + bad + `"}`)); err == nil {
			t.Errorf("%q was read", bad)
		}
	}
}
