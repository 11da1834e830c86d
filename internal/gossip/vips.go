package gossip

import (
	"crypto/sha256"
	"encoding/base64"
	"net/netip"
	"slices"
)

// VIPList is a member's VIPs, each as a hash that is short enough for its metadata.
// It is empty for the first release, which sends none.
type VIPList string

const hashSize = 4

// NewVIPList keeps the order of the VIPs.
func NewVIPList(vips []netip.Addr) VIPList {
	var packed []byte
	for _, vip := range vips {
		packed = append(packed, hashOf(vip)...)
	}
	return VIPList(base64.RawStdEncoding.EncodeToString(packed))
}

// Len returns the number of VIPs.
func (l VIPList) Len() int { return base64.RawStdEncoding.DecodedLen(len(l)) / hashSize }

// Index returns a VIP's place in the list, or -1.
func (l VIPList) Index(vip netip.Addr) int {
	packed, _ := base64.RawStdEncoding.DecodeString(string(l))
	return slices.IndexFunc(slices.Collect(slices.Chunk(packed, hashSize)), func(one []byte) bool { return slices.Equal(one, hashOf(vip)) })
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

func hashOf(vip netip.Addr) []byte {
	sum := sha256.Sum256(vip.AsSlice())
	return sum[:hashSize]
}
