package packet

import (
	"net/netip"
	"time"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// OpenPort is OpenLink for the segments from and to one port, in the family of its address.
func OpenPort(end netip.AddrPort) (*Link, error) {
	var headerEnd uint32 = ipv6Header
	if end.Addr().Is4() {
		headerEnd = ipv4Header
	}
	return openLink(map[uint16][]bpf.Instruction{etherType(end.Addr()): {
		bpf.LoadAbsolute{Off: headerEnd, Size: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(end.Port()), SkipTrue: 2},
		bpf.LoadAbsolute{Off: headerEnd + 2, Size: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(end.Port()), SkipFalse: 1},
		bpf.RetConstant{Val: longestAnswer},
		bpf.RetConstant{},
	}})
}

// Await returns when Receive has something, or after limit.
func (l *Link) Await(limit time.Duration) {
	var sockets []unix.PollFd
	for _, fd := range l.sockets {
		sockets = append(sockets, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	}
	_, _ = unix.Ppoll(sockets, new(unix.NsecToTimespec(max(limit, 0).Nanoseconds())), nil)
}
