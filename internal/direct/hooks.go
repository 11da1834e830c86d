package direct

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// directions has the attach type of each of a Kernel's programs.
var directions = [...]ebpf.AttachType{ebpf.AttachTCXIngress, ebpf.AttachTCXEgress}

// hooks attaches the programs without a link. So they outlive the process, and need no BPF file system for that.
type hooks struct {
	programs   []*ebpf.Program
	ids        []ebpf.ProgramID
	interfaces []int
}

func (h *hooks) load(programs ...*ebpf.Program) error {
	for _, program := range programs {
		info, err := program.Info()
		if err != nil {
			return err
		}
		id, _ := info.ID() // every kernel with tcx has one
		h.programs, h.ids = append(h.programs, program), append(h.ids, id)
	}
	return nil
}

// attach makes them the first programs of exactly these interfaces, since a CNI's program may end the chain.
func (h *hooks) attach(interfaces []int) (err error) {
	h.interfaces = slices.DeleteFunc(h.interfaces, func(index int) bool {
		if slices.Contains(interfaces, index) {
			return false
		}
		_, failed := detach(index, h.ids)
		err = errors.Join(err, failed)
		return true
	})
	for _, index := range interfaces {
		if slices.Contains(h.interfaces, index) {
			continue
		}
		// Egress first: a flow must not be accepted before its answer is watched.
		for i, program := range slices.Backward(h.programs) {
			failed := link.RawAttachProgram(link.RawAttachProgramOptions{Target: index, Program: program, Attach: directions[i], Anchor: link.Head()})
			if failed != nil && !errors.Is(failed, unix.ENODEV) {
				_, _ = detach(index, h.ids)
				return fmt.Errorf("attach the BPF program: %w", failed)
			}
		}
		h.interfaces = append(h.interfaces, index)
	}
	return err
}

func attached(index int, direction ebpf.AttachType) (*link.QueryResult, error) {
	return link.QueryPrograms(link.QueryOptions{Target: index, Attach: direction})
}

// eachAttached calls visit for those of some programs that are attached to an interface.
func eachAttached(index int, ids []ebpf.ProgramID, visit func(ebpf.AttachType, *link.QueryResult, int) error) (err error) {
	for _, direction := range directions {
		for _, id := range ids {
			chain, failed := attached(index, direction)
			if failed != nil {
				return err // the interface has gone, or the kernel has no tcx
			}
			if i := slices.IndexFunc(chain.Programs, func(p link.AttachedProgram) bool { return p.ID == id }); i >= 0 {
				err = errors.Join(err, visit(direction, chain, i))
			}
		}
	}
	return err
}

// stillAttached returns those of some programs that are attached anywhere.
func stillAttached(ids []ebpf.ProgramID) (found []ebpf.ProgramID, err error) {
	interfaces, err := net.Interfaces()
	for _, iface := range interfaces {
		_ = eachAttached(iface.Index, ids, func(_ ebpf.AttachType, chain *link.QueryResult, i int) error {
			found = append(found, chain.Programs[i].ID)
			return nil
		})
	}
	slices.Sort(found)
	return slices.Compact(found), err
}

func detachEverywhere(ids []ebpf.ProgramID) (found bool, err error) {
	interfaces, err := net.Interfaces()
	for _, iface := range interfaces {
		here, failed := detach(iface.Index, ids)
		found, err = found || here, errors.Join(err, failed)
	}
	return found, err
}

// detach names each program by its place in the chain. Opening another process's program
// would need CAP_SYS_ADMIN, and the library detaches only one that is open.
func detach(index int, ids []ebpf.ProgramID) (found bool, err error) {
	err = eachAttached(index, ids, func(direction ebpf.AttachType, chain *link.QueryResult, i int) error {
		found = true
		attributes := struct {
			target, program, direction, flags, _, relative uint32
			revision                                       uint64
		}{target: uint32(index), direction: uint32(direction), flags: unix.BPF_F_BEFORE, revision: chain.Revision}
		if i > 0 {
			attributes.flags, attributes.relative = unix.BPF_F_AFTER|unix.BPF_F_ID, uint32(chain.Programs[i-1].ID)
		}
		if _, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_PROG_DETACH, uintptr(unsafe.Pointer(&attributes)), unsafe.Sizeof(attributes)); errno != 0 {
			return fmt.Errorf("detach the BPF program: %w", errno)
		}
		return nil
	})
	return found, err
}
