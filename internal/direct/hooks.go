package direct

import (
	"errors"
	"fmt"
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
	programs [len(directions)]*ebpf.Program
	// label has no index.
	label      label
	interfaces []int
	// leftovers are those of earlier processes.
	leftovers []label
}

func (h *hooks) load(port uint16, ingress, egress *ebpf.Program) (err error) {
	h.programs, h.label.port = [...]*ebpf.Program{ingress, egress}, port
	for i, program := range h.programs {
		info, err := program.Info()
		if err != nil {
			return err
		}
		h.label.programs[i], _ = info.ID() // every kernel with tcx has one
	}
	h.leftovers, err = findLabels(port)
	return err
}

func (h *hooks) labelOf(index int) label {
	l := h.label
	l.index = index
	return l
}

// attach makes them the first programs of exactly these interfaces, since a CNI's program may end the chain.
func (h *hooks) attach(interfaces []int) (err error) {
	h.interfaces = slices.DeleteFunc(h.interfaces, func(index int) bool {
		if slices.Contains(interfaces, index) {
			return false
		}
		err = errors.Join(err, h.labelOf(index).remove())
		return true
	})
	for _, index := range interfaces {
		if slices.Contains(h.interfaces, index) {
			continue
		}
		if failed := h.attachTo(index); failed != nil && !errors.Is(failed, unix.ENODEV) {
			_ = h.labelOf(index).remove()
			return fmt.Errorf("attach the BPF program: %w", failed)
		}
		h.interfaces = append(h.interfaces, index)
	}
	return err
}

func (h *hooks) attachTo(index int) error {
	err := h.labelOf(index).add()
	// Egress first: a flow must not be accepted before its answer is watched.
	for i := len(h.programs) - 1; i >= 0 && err == nil; i-- {
		err = link.RawAttachProgram(link.RawAttachProgramOptions{Target: index, Program: h.programs[i], Attach: directions[i], Anchor: link.Head()})
	}
	return err
}

func attached(index int, direction ebpf.AttachType) (*link.QueryResult, error) {
	return link.QueryPrograms(link.QueryOptions{Target: index, Attach: direction})
}

// detach names each program by its place in the chain. Opening another process's program
// would need CAP_SYS_ADMIN, and the library detaches only one that is open.
func detach(index int, programs [len(directions)]ebpf.ProgramID) error {
	for i, direction := range directions {
		chain, err := attached(index, direction)
		if err != nil {
			if errors.Is(err, unix.ENODEV) {
				return nil
			}
			return fmt.Errorf("list the BPF programs: %w", err)
		}
		place := slices.IndexFunc(chain.Programs, func(p link.AttachedProgram) bool { return p.ID == programs[i] })
		if place < 0 {
			continue
		}
		attributes := struct {
			target, program, direction, flags, _, relative uint32
			revision                                       uint64
		}{target: uint32(index), direction: uint32(direction), flags: unix.BPF_F_BEFORE, revision: chain.Revision}
		if place > 0 {
			attributes.flags, attributes.relative = unix.BPF_F_AFTER|unix.BPF_F_ID, uint32(chain.Programs[place-1].ID)
		}
		if _, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_PROG_DETACH, uintptr(unsafe.Pointer(&attributes)), unsafe.Sizeof(attributes)); errno != 0 {
			return fmt.Errorf("detach the BPF program: %w", errno)
		}
	}
	return nil
}
