package packet

import (
	"net/netip"
	"testing"
)

var samples = []Segment{
	{Source: netip.MustParseAddrPort("192.0.2.100:6443"), Destination: netip.MustParseAddrPort("192.0.2.50:40000"), Sequence: 1, Acknowledgement: 2, Flags: SYN | ACK},
	{Source: netip.MustParseAddrPort("[2001:db8::100]:6443"), Destination: netip.MustParseAddrPort("[2001:db8::50]:40000"), Sequence: 3, Flags: RST},
}

func TestSegmentIsParsedOnlyWhenItIsWhole(t *testing.T) {
	for _, want := range samples {
		p := want.Packet()
		if got, ok := ParseSegment(p); !ok || got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
		for length := range p {
			if _, ok := ParseSegment(p[:length]); ok {
				t.Errorf("%d of %d bytes were parsed", length, len(p))
			}
		}
	}
}

func FuzzParseSegment(f *testing.F) {
	for _, s := range samples {
		f.Add(s.Packet())
	}
	f.Fuzz(func(t *testing.T, p []byte) {
		if s, ok := ParseSegment(p); ok {
			s.Data = "" // it is never sent
			if again, _ := ParseSegment(s.Packet()); again != s {
				t.Errorf("%+v became %+v", s, again)
			}
		}
	})
}
