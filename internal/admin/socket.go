package admin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cpvip/cpvip/internal/async"
	"github.com/cpvip/cpvip/internal/diag"
	"github.com/cpvip/cpvip/internal/sock"
)

// maxSocketPath is what fits in a sockaddr_un.
const maxSocketPath = 107

// ErrRunning means that another daemon already answers on the control socket.
var ErrRunning = errors.New("another cpvip is running")

// ErrMaybeRunning means that there is a socket which this user may not connect to.
var ErrMaybeRunning = errors.New("another user's cpvip may be running")

// socketAddress checks path, and keeps a leading @ from naming an abstract
// socket, which has no permissions.
func socketAddress(path string) (string, error) {
	if strings.HasPrefix(path, "@") {
		path = "./" + path
	}
	if len(path) > maxSocketPath {
		return "", diag.ErrorWithFix(fmt.Errorf("the socket path %s has %d bytes and Linux allows %d", path, len(path), maxSocketPath),
			"Give a shorter --socket.")
	}
	return path, nil
}

// socketListener removes its file on Close, unless another daemon's has replaced it.
type socketListener struct {
	*net.UnixListener
	path   string
	file   fs.FileInfo
	remove sync.Once
}

func (l *socketListener) Close() error {
	l.remove.Do(func() {
		if now, err := os.Lstat(l.path); err == nil && os.SameFile(now, l.file) {
			_ = os.Remove(l.path) // The next daemon replaces a socket that stays.
		}
	})
	return l.UnixListener.Close()
}

// listenSocket makes a socket that only its owner can connect to, in place of
// one that a dead daemon left.
func listenSocket(path string) (*socketListener, error) {
	path, err := socketAddress(path)
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, cannotListen(path, err)
	}
	defer lockDirectory(dir)()
	if err := removeStale(path); err != nil {
		return nil, err
	}

	// Linux gives the file the socket's own mode, so it is never open to others.
	private := net.ListenConfig{Control: sock.Control(func(fd int) error { return syscall.Fchmod(fd, 0o600) })}
	listener, err := private.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, cannotListen(path, err)
	}
	return ownSocket(path, listener)
}

func ownSocket(path string, listener net.Listener) (*socketListener, error) {
	file, err := os.Lstat(path)
	if err != nil {
		return nil, errors.Join(cannotListen(path, err), listener.Close())
	}
	socket := listener.(*net.UnixListener)
	socket.SetUnlinkOnClose(false)
	return &socketListener{UnixListener: socket, path: path, file: file}, nil
}

func cannotListen(path string, err error) error {
	return diag.ErrorWithFix(fmt.Errorf("cannot make the control socket %s (%w)", path, err),
		"Set --socket or CPVIP_SOCKET to a path that this user may write.")
}

func removeStale(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return cannotListen(path, err)
	}
	if info.Mode().Type() != fs.ModeSocket {
		return diag.ErrorWithFix(fmt.Errorf("%s exists and is not a socket", path), "Remove it, or give another --socket.")
	}
	// Only a refusal proves that nobody listens: a frozen daemon's queue may be full.
	conn, err := net.DialTimeout("unix", path, time.Second)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		if err := os.Remove(path); err != nil {
			return cannotListen(path, err)
		}
		return nil
	case errors.Is(err, fs.ErrPermission):
		return cannotListen(path, fmt.Errorf("%w: %w", ErrMaybeRunning, rootCause(err)))
	case err == nil:
		_ = conn.Close()
	}
	return diag.ErrorWithFix(fmt.Errorf("%w with the socket %s", ErrRunning, path), "Stop it, or give this one another --socket.")
}

// DaemonPID returns the id of the process that listens on the control socket,
// frozen or not. It is zero if there is none that this process can see.
func DaemonPID(path string) int {
	address, err := socketAddress(path)
	if err != nil {
		return 0
	}
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_NONBLOCK|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer syscall.Close(fd)
	if syscall.Connect(fd, &syscall.SockaddrUnix{Name: address}) != nil {
		return 0
	}
	peer, err := syscall.GetsockoptUcred(fd, syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	if err != nil {
		return 0
	}
	return int(peer.Pid)
}

// lockDirectory keeps two daemons that start together from both finding the
// socket stale. Anyone who can read the directory can hold the lock, so it is
// waited for only briefly.
func lockDirectory(path string) (unlock func()) {
	dir, err := os.Open(path)
	if err != nil {
		return func() {}
	}
	async.Poll(context.Background(), 10*time.Millisecond, time.Now().Add(time.Second), func() bool {
		return !errors.Is(syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
	})
	return func() { _ = dir.Close() }
}
