// Package statedir keeps small files that must survive a restart. Whatever is
// wrong with the directory or a file, the caller goes on and can say why.
package statedir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// Default is the state directory, unless --state-dir names another.
const Default = "/var/lib/cpvip"

const maxFileSize = 4 << 20

var errInUse = errors.New("another cpvip uses it")

// Dir is the state directory. One process at a time uses it.
type Dir struct {
	path string

	// using is held for reading by each file that is at the disk.
	using sync.RWMutex

	mu sync.Mutex
	// locked is the open directory, which holds the lock.
	locked     *os.File
	lockedInfo fs.FileInfo
}

// New returns the directory at path. It is created when a File first needs it.
func New(path string) *Dir { return &Dir{path: path} }

// Close lets another process use the directory. Close its files first.
func (d *Dir) Close() {
	// If the directory hangs, the process's exit frees the lock.
	if d.using.TryLock() {
		defer d.using.Unlock()
		d.unlock()
	}
}

func (d *Dir) unlock() {
	if d.locked != nil {
		_ = d.locked.Close()
		d.locked = nil
	}
}

// use calls do with the directory created and locked. Files do not take turns, or
// a start would wait for one file's sync before it could read the drains.
func (d *Dir) use(do func() error) error {
	d.using.RLock()
	defer d.using.RUnlock()
	if err := d.lock(); err != nil {
		return err
	}
	return do()
}

// lock looks at the path each time, since the directory may have been removed or mounted over.
func (d *Dir) lock() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return err
	}
	// After an error the lock stays, since another file may be writing.
	current, err := os.Stat(d.path)
	if err != nil || d.locked != nil && os.SameFile(d.lockedInfo, current) {
		return err
	}
	d.unlock()
	dir, err := os.Open(d.path)
	if err != nil {
		return err
	}
	// A file system that has no locks is used anyway.
	if errors.Is(syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		_ = dir.Close()
		return errInUse
	}
	d.locked, d.lockedInfo = dir, current
	return nil
}

// readFile refuses a named pipe or a device, which could block forever.
func readFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileSize))
}

// replaceFile leaves the old content or the new, also after a power cut. The
// temporary name is fixed, so that crashes do not pile up files.
func replaceFile(path string, content []byte) error {
	temporary := path + ".tmp"
	_ = os.Remove(temporary)
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary)
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	_ = dir.Sync() // Some file systems cannot sync a directory.
	return nil
}

// setAside renames a file to a name that is free, and returns that.
func setAside(path string) (string, error) {
	base := path + ".unreadable-" + time.Now().UTC().Format("20060102T150405Z")
	aside := base
	for n := 2; exists(aside); n++ {
		aside = fmt.Sprint(base, "-", n)
	}
	return aside, os.Rename(path, aside)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// reason leaves out the operation and the path, which the message already has.
func reason(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		return linkErr.Err
	}
	return err
}
