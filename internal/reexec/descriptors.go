package reexec

import (
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cpvip/cpvip/internal/sock"
)

// Keep returns a duplicate of a socket's descriptor that stays open across Exec.
func Keep(socket syscall.Conn) (kept int, err error) {
	kept = -1
	err = sock.WithDescriptor(socket, func(fd int) (err error) {
		kept, err = unix.Dup(fd)
		return err
	})
	return kept, err
}

// Listener returns a listener for a kept descriptor, which stays open.
func Listener(kept int) (net.Listener, error) {
	file, err := File(kept)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FileListener(file)
}

// File returns a file for a kept descriptor, which stays open.
func File(kept int) (*os.File, error) {
	fd, err := unix.FcntlInt(uintptr(kept), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	return os.NewFile(uintptr(fd), "kept"), nil
}

// Close closes kept descriptors.
func Close(kept ...int) {
	for _, fd := range kept {
		_ = unix.Close(fd)
	}
}
