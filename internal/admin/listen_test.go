package admin

import (
	"net/netip"
	"strings"
	"testing"
)

func TestAWildcardCoversTheNodesAddress(t *testing.T) {
	for _, c := range []struct {
		listen, node string
		want         bool
	}{
		{"192.0.2.11:7641", "192.0.2.11:7641", true},
		{"127.0.0.1:7641", "192.0.2.11:7641", false},
		{"0.0.0.0:7641", "192.0.2.11:7641", true},
		{"0.0.0.0:9100", "192.0.2.11:7641", false},
		{"0.0.0.0:7641", "[2001:db8::11]:7641", false},
		{"[::]:7641", "192.0.2.11:7641", true},
		{"[::]:7641 127.0.0.1:7641", "192.0.2.11:7641", false},
		{"[::]:7641 127.0.0.1:7641", "[2001:db8::11]:7641", true},
	} {
		var listed []netip.AddrPort
		for address := range strings.FieldsSeq(c.listen) {
			listed = append(listed, netip.MustParseAddrPort(address))
		}
		if got := covers(listed, netip.MustParseAddrPort(c.node)); got != c.want {
			t.Errorf("%s covers %s: got %t", c.listen, c.node, got)
		}
	}
}
