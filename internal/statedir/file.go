package statedir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cpvip/cpvip/internal/async"
)

const (
	// maxDelay is how long the directory may delay a start or a stop.
	maxDelay = 500 * time.Millisecond
	// hungAfter is longer than a busy disk takes to sync.
	hungAfter     = 3 * time.Second
	retryInterval = time.Second
	// recheckInterval is for a file that was removed, and for changes that are not urgent.
	recheckInterval = 5 * time.Second
)

var errHung = errors.New("the file system does not answer")

// Format describes a file. Its functions are called from the File's goroutine.
type Format[T any] struct {
	Name string
	// Version is raised when older releases would misread the file. A new field alone needs no new version.
	Version int
	// Restore takes what was saved. If the disk is slow it is called late, so it
	// must merge. If it returns an error, the file is set aside.
	Restore func(T) error
	// Current returns what should be saved.
	Current func() T
	// Revision, if set, changes whenever Current does. It saves encoding a large value to find that out.
	Revision func() uint64
	// Unused, if set, reports that there is nothing to save. The file is then not created.
	Unused func() bool
}

// envelope is a file's content.
type envelope[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
}

// File keeps one file up to date with a value. Only its own goroutine touches the
// disk, so no method hangs when the disk does.
type File[T any] struct {
	dir    *Dir
	format Format[T]
	path   string

	changed          async.Signal
	syncs            chan chan error
	closing, stopped chan struct{}

	// These belong to the goroutine. Nothing is written until the old file is restored or set aside.
	restored bool
	written  []byte
	revision uint64

	mu sync.Mutex
	// busySince is zero unless the goroutine is using the disk.
	busySince time.Time
	failure   error
	aside     Aside
}

// Aside is a file that could not be read, and was renamed.
type Aside struct {
	Path  string
	Cause error
}

// Open restores a file, waiting only briefly for that, and keeps it saved until Close.
func Open[T any](dir *Dir, format Format[T]) *File[T] {
	f := &File[T]{
		dir: dir, format: format, path: filepath.Join(dir.path, format.Name),
		changed: async.NewSignal(), syncs: make(chan chan error), closing: make(chan struct{}), stopped: make(chan struct{}),
	}
	tried := make(chan struct{})
	go func() {
		defer close(f.stopped)
		_ = f.attempt(f.restore) // Err has it.
		close(tried)
		f.keepSaved()
	}()
	awaitBriefly(tried)
	return f
}

// Changed asks for the value to be saved soon.
func (f *File[T]) Changed() { f.changed.Notify() }

// Sync waits until the value is saved, or says why it is not.
func (f *File[T]) Sync() error {
	if err := f.Err(); errors.Is(err, errHung) {
		return err
	}
	timeout := time.After(hungAfter)
	result := make(chan error, 1)
	for request := f.syncs; ; request = nil {
		select {
		case request <- result:
		case err := <-result:
			return f.explain(err)
		case <-timeout:
			return f.explain(errHung)
		}
	}
}

// Close saves the value a last time, waiting only briefly for that.
func (f *File[T]) Close() {
	close(f.closing)
	awaitBriefly(f.stopped)
}

// Err says why the file is not being saved.
func (f *File[T]) Err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.busySince.IsZero() && time.Since(f.busySince) > hungAfter {
		return f.explain(errHung)
	}
	return f.explain(f.failure)
}

// Aside returns the file that was set aside, until somebody removes it.
func (f *File[T]) Aside() (Aside, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.aside, f.aside.Path != ""
}

func (f *File[T]) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errInUse):
		return fmt.Errorf("cannot use %s: %w", f.dir.path, err)
	}
	return fmt.Errorf("cannot write %s: %w", f.path, reason(err))
}

func awaitBriefly(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(maxDelay):
	}
}

func (f *File[T]) keepSaved() {
	f.Changed() // An unwritable directory should be reported before the first drain.
	for {
		// The files share a wake-up.
		wait := time.Until(time.Now().Truncate(recheckInterval).Add(recheckInterval))
		if f.Err() != nil {
			wait = retryInterval
		}
		select {
		case <-f.changed:
		case <-time.After(wait):
		case result := <-f.syncs:
			result <- f.attempt(f.save)
			continue
		case <-f.closing:
			_ = f.attempt(f.save)
			return
		}
		_ = f.attempt(f.save) // Err has it.
	}
}

// attempt uses the disk, and records the result.
func (f *File[T]) attempt(step func() error) error {
	f.locked(func() { f.busySince = time.Now() })
	err := f.dir.use(step)
	f.locked(func() { f.busySince, f.failure = time.Time{}, err })
	return err
}

func (f *File[T]) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *File[T]) restore() error {
	if _, err := os.Lstat(f.path); errors.Is(err, fs.ErrNotExist) {
		f.restored = true
		return nil
	} else if err != nil {
		return err
	}
	content, cause := readFile(f.path)
	if cause == nil {
		cause = f.format.decode(content)
	}
	if cause != nil {
		path, err := setAside(f.path)
		if err != nil {
			return fmt.Errorf("the old file is unreadable (%s), and cannot be renamed (%s)", reason(cause).Error(), reason(err).Error())
		}
		f.locked(func() { f.aside = Aside{path, reason(cause)} })
	}
	f.restored = true
	return nil
}

// Read restores a file once, and changes nothing. It works beside a daemon that keeps the file.
func Read[T any](dir string, format Format[T]) error {
	path := filepath.Join(dir, format.Name)
	content, err := readFile(path)
	if err == nil {
		err = format.decode(content)
	}
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", path, reason(err))
	}
	return nil
}

func (format Format[T]) decode(content []byte) error {
	var file envelope[json.RawMessage]
	var data T
	err := json.Unmarshal(content, &file)
	switch {
	case file.Version > format.Version:
		return fmt.Errorf("a newer release wrote it, in format %d", file.Version)
	case err != nil, file.Version < 1, json.Unmarshal(file.Data, &data) != nil:
		return errors.New("it is damaged")
	}
	return format.Restore(data)
}

func (f *File[T]) save() error {
	if !f.restored {
		if err := f.restore(); err != nil {
			return err
		}
	}
	if aside, ok := f.Aside(); ok && !exists(aside.Path) {
		f.locked(func() { f.aside = Aside{} })
	}
	if f.format.Unused != nil && f.format.Unused() && !exists(f.path) {
		return nil
	}
	var revision uint64
	if f.format.Revision != nil {
		if revision = f.format.Revision(); revision == f.revision && f.written != nil && exists(f.path) {
			return nil
		}
	}
	content, err := json.MarshalIndent(envelope[T]{f.format.Version, f.format.Current()}, "", "  ")
	if err != nil {
		return err
	}
	if content = append(content, '\n'); !bytes.Equal(content, f.written) || !exists(f.path) {
		if err := replaceFile(f.path, content); err != nil {
			return err
		}
	}
	f.written, f.revision = content, revision
	return nil
}
