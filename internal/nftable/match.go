package nftable

import (
	"encoding/binary"
	"net/netip"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// Equals matches if the first register has a value.
func Equals(value []byte) expr.Any { return &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: value} }

// IsTCP matches TCP.
func IsTCP() []expr.Any {
	return []expr.Any{&expr.Meta{Register: 1, Key: expr.MetaKeyL4PROTO}, Equals([]byte{unix.IPPROTO_TCP})}
}

// ToAddress matches TCP to an address, and leaves the destination port in the first register.
func ToAddress(address netip.Addr) []expr.Any {
	var field uint32 = 24
	if address.Is4() {
		field = 16
	}
	return append(IsTCP(),
		&expr.Meta{Register: 1, Key: expr.MetaKeyNFPROTO}, Equals([]byte{family(address)}),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: field, Len: uint32(address.BitLen() / 8)},
		Equals(address.AsSlice()),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2})
}

// DNAT changes the destination.
func DNAT(to netip.AddrPort) []expr.Any {
	return []expr.Any{
		&expr.Immediate{Register: 1, Data: to.Addr().AsSlice()},
		&expr.Immediate{Register: 2, Data: binary.BigEndian.AppendUint16(nil, to.Port())},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(family(to.Addr())), RegAddrMin: 1, RegProtoMin: 2, Specified: true},
	}
}

func family(address netip.Addr) byte {
	if address.Is4() {
		return unix.NFPROTO_IPV4
	}
	return unix.NFPROTO_IPV6
}
