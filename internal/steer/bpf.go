package steer

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/rlimit"
	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/sock"
)

// lookup steers with an sk_lookup program. Nothing is pinned, so it ends with the process.
type lookup struct {
	// ports has a PortSet for each address, empty while switched off.
	ports, sockets *ebpf.Map
	// attachment must stay referenced: the collector would close it.
	attachment *link.NetNsLink
	sets       []PortSet
	on         bool
}

// OpenBPF attaches a program that gives each address's ports to its listener.
func OpenBPF(addresses []netip.Addr, listeners []*net.TCPListener) (Engine, error) {
	_ = rlimit.RemoveMemlock() // only kernels before 5.11 need it, and the default limit may do
	l := &lookup{sets: make([]PortSet, len(addresses))}
	err := l.load(addresses, listeners)
	switch {
	case err == nil:
		return l, nil
	// The library blames only the memory limit for this, which misleads.
	case errors.Is(err, unix.EPERM), errors.Is(err, unix.EACCES):
		err = errors.New("it needs CAP_BPF and CAP_NET_ADMIN outside any user namespace, a seccomp filter that allows bpf, " +
			"and before Linux 5.11 a memlock limit that it can raise: grant them, or set `steering: nftables`")
	case errors.Is(err, ebpf.ErrNotSupported), errors.Is(err, unix.EINVAL), errors.Is(err, unix.ENOSYS):
		err = fmt.Errorf("it needs sk_lookup, from Linux 5.9: set `steering: nftables` (%w)", err)
	}
	return nil, errors.Join(err, l.Close())
}

func (l *lookup) load(addresses []netip.Addr, listeners []*net.TCPListener) (err error) {
	count := uint32(len(addresses))
	if l.ports, err = ebpf.NewMap(&ebpf.MapSpec{Name: "cpvip_ports", Type: ebpf.Array, KeySize: 4, ValueSize: uint32(len(PortSet{})), MaxEntries: count}); err != nil {
		return err
	}
	if l.sockets, err = ebpf.NewMap(&ebpf.MapSpec{Name: "cpvip_sockets", Type: ebpf.SockMap, KeySize: 4, ValueSize: 8, MaxEntries: count}); err != nil {
		return err
	}
	for i, listener := range listeners {
		if err := sock.WithDescriptor(listener, func(fd int) error { return l.sockets.Put(uint32(i), uint64(fd)) }); err != nil {
			return err
		}
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "cpvip_steer", Type: ebpf.SkLookup, AttachType: ebpf.AttachSkLookup,
		Instructions: assemble(addresses, l.ports.FD(), l.sockets.FD()),
	})
	if err != nil {
		return err
	}
	defer func() { _ = program.Close() }()
	l.attachment, err = AttachLookup(program)
	return err
}

// AttachLookup attaches an sk_lookup program to this network namespace, until it is closed or the process ends.
func AttachLookup(program *ebpf.Program) (*link.NetNsLink, error) {
	namespace, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return nil, err
	}
	defer func() { _ = namespace.Close() }()
	return link.AttachNetNs(int(namespace.Fd()), program)
}

func (l *lookup) SetPorts(sets []PortSet) error {
	l.sets = slices.Clone(sets)
	return l.write(l.on)
}

func (l *lookup) Switch(on bool) error {
	if on == l.on {
		return nil
	}
	return l.write(on)
}

func (l *lookup) write(on bool) error {
	for i := range l.sets {
		set := &l.sets[i]
		if !on {
			set = new(PortSet)
		}
		if err := l.ports.Put(uint32(i), set[:]); err != nil {
			return fmt.Errorf("update the steered ports: %w", err)
		}
	}
	l.on = on
	return nil
}

func (l *lookup) Close() error {
	var err error
	if l.attachment != nil {
		err = l.attachment.Close()
	}
	return errors.Join(err, l.sockets.Close(), l.ports.Close())
}

func (l *lookup) Suspend() (kept []int, err error) {
	for _, fd := range []int{l.attachment.FD(), l.sockets.FD(), l.ports.FD()} {
		if fd, dupErr := unix.Dup(fd); dupErr == nil {
			kept = append(kept, fd)
		} else {
			err = dupErr
		}
	}
	return kept, errors.Join(err, l.Close())
}
