package gossip

import (
	"encoding/base64"
	"net/netip"
	"slices"
)

// VIPList is a member's VIPs, short enough for its metadata. Each is folded into two bytes, which
// tell apart all addresses of one /16 or /112. It is empty for the first release, which sends none.
type VIPList string

// NewVIPList keeps the order of the VIPs.
func NewVIPList(vips []netip.Addr) VIPList {
	var packed []byte
	for _, vip := range vips {
		packed = append(packed, fold(vip)...)
	}
	return VIPList(base64.RawStdEncoding.EncodeToString(packed))
}

// Len returns the number of VIPs.
func (l VIPList) Len() int { return base64.RawStdEncoding.DecodedLen(len(l)) / 2 }

// Index returns a VIP's place in the list, or -1.
func (l VIPList) Index(vip netip.Addr) int {
	packed, _ := base64.RawStdEncoding.DecodeString(string(l))
	return slices.IndexFunc(slices.Collect(slices.Chunk(packed, 2)), func(one []byte) bool { return slices.Equal(one, fold(vip)) })
}

// Lacks returns those of vips that the member is known not to have.
func (l VIPList) Lacks(vips []netip.Addr) (lacking []netip.Addr) {
	for _, vip := range vips {
		if l != "" && l.Index(vip) < 0 {
			lacking = append(lacking, vip)
		}
	}
	return lacking
}

func fold(vip netip.Addr) []byte {
	folded := make([]byte, 2)
	for i, b := range vip.As16() {
		folded[i%2] ^= b
	}
	return folded
}
