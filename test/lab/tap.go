package lab

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Tap records the frames on one cable.
type Tap struct {
	mu     sync.Mutex
	frames []Frame
}

const (
	maxFrame  = 64 << 10
	tapBuffer = 4 << 20
)

// Tap records, until the test ends or the interface is removed, the frames that
// it sends and receives and that keep accepts. A nil keep accepts all.
func (n *NIC) Tap(keep func(Frame) bool) *Tap {
	t := n.host.t
	t.Helper()
	fd, err := n.far.packetSocket(n.far.link(n.port).Attrs().Index, unix.ETH_P_ALL)
	must(t, err, "tap "+n.host.Name)
	file := os.NewFile(uintptr(fd), "tap")
	raw, err := file.SyscallConn()
	must(t, err, "tap "+n.host.Name)

	tap := &Tap{}
	data, control := make([]byte, maxFrame), make([]byte, 64)
	var wg sync.WaitGroup
	wg.Go(func() {
		// Read ends when the file is closed.
		_ = raw.Read(func(fd uintptr) bool {
			for {
				frame, err := receiveFrame(int(fd), data, control)
				if errors.Is(err, unix.EAGAIN) {
					return false
				}
				if err == nil && (keep == nil || keep(frame)) {
					tap.add(frame)
				}
			}
		})
	})
	t.Cleanup(func() {
		file.Close()
		wg.Wait()
	})
	return tap
}

func (t *Tap) add(frame Frame) {
	frame.Data = bytes.Clone(frame.Data)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.frames = append(t.frames, frame)
}

// Frames returns what has been recorded so far, oldest first.
func (t *Tap) Frames() []Frame {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.frames)
}

// Peak returns the frames of the period in which the most were recorded.
func (t *Tap) Peak(period time.Duration) (peak []Frame) {
	frames, first := t.Frames(), 0
	for last, frame := range frames {
		for frame.Time.Sub(frames[first].Time) >= period {
			first++
		}
		if last-first >= len(peak) {
			peak = frames[first : last+1]
		}
	}
	return peak
}

func receiveFrame(fd int, data, control []byte) (Frame, error) {
	size, controlSize, _, from, err := unix.Recvmsg(fd, data, control, 0)
	if err != nil {
		return Frame{}, err
	}
	// The kernel's time is right even when this goroutine runs late.
	var stamp unix.Timespec
	if _, err := binary.Decode(control[min(unix.CmsgLen(0), controlSize):controlSize], binary.NativeEndian, &stamp); err != nil {
		return Frame{}, err
	}
	link, ok := from.(*unix.SockaddrLinklayer)
	// The tap is at the far end, where what the host sent is coming in.
	sent := ok && link.Pkttype != unix.PACKET_OUTGOING
	return Frame{Time: time.Unix(stamp.Unix()), Sent: sent, Data: data[:size]}, nil
}

// Send puts an Ethernet frame on the wire, such as one that a tap has recorded.
func (n *NIC) Send(frame []byte) {
	t := n.host.t
	t.Helper()
	n.senderMu.Lock()
	defer n.senderMu.Unlock()
	if n.sender == 0 {
		fd, err := n.host.ns.packetSocket(0, 0)
		must(t, err, "open a packet socket")
		t.Cleanup(func() { unix.Close(fd) })
		n.sender = fd
	}
	to := &unix.SockaddrLinklayer{Ifindex: n.Link().Attrs().Index}
	must(t, unix.Sendto(n.sender, withUDPChecksum(frame), 0, to), "send a frame")
}

// packetSocket opens a socket that receives an Ethernet type, or none for zero.
func (ns *namespace) packetSocket(index int, etherType uint16) (fd int, err error) {
	err = ns.do(func() error {
		fd, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return 0, err
	}
	protocol := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, etherType))
	err = errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, tapBuffer),
		unix.Bind(fd, &unix.SockaddrLinklayer{Ifindex: index, Protocol: protocol}),
	)
	if err != nil {
		unix.Close(fd)
	}
	return fd, err
}
