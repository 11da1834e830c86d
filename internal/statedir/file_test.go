package statedir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/cpvip/cpvip/test/lab"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// counter is a number that is kept in a file.
type counter struct {
	atomic.Int64
	*File[int64]
	close func()
}

func openCounter(path string) *counter { return openCounterIn(New(path)) }

func openCounterIn(dir *Dir) *counter {
	c := &counter{}
	c.File = Open(dir, Format[int64]{Name: "count", Version: 1, Current: c.Load, Restore: func(saved int64) error {
		if saved < 0 {
			return errors.New("it is negative")
		}
		c.Add(saved)
		return nil
	}})
	c.close = func() {
		c.Close()
		<-c.stopped
		dir.Close()
	}
	return c
}

func requireSaved(t *testing.T, dir string, want int64) {
	t.Helper()
	c := openCounter(dir)
	defer c.close()
	lab.Check(t, c.Sync())
	if got := c.Load(); got != want {
		t.Errorf("restored %d, want %d", got, want)
	}
}

func TestTheLastValueIsRestored(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not", "made", "yet")
	c := openCounter(dir)
	c.Store(7)
	c.close()
	// What a crash in the middle of a write leaves.
	lab.Check(t, os.WriteFile(filepath.Join(dir, "count.tmp"), []byte(`{"vers`), 0o600))
	requireSaved(t, dir, 7)
	if files, _ := os.ReadDir(dir); len(files) != 1 {
		t.Errorf("the directory has %v", files)
	}
}

func TestAReaderNeverSeesHalfAFile(t *testing.T) {
	dir := t.TempDir()
	c := openCounter(dir)
	defer c.close()
	lab.Check(t, c.Sync())
	written := make(chan struct{})
	go func() {
		defer close(written)
		for range 50 {
			c.Add(1)
			_ = c.Sync()
		}
	}()
	for {
		if content, err := os.ReadFile(filepath.Join(dir, "count")); !strings.HasSuffix(string(content), "}\n") {
			t.Fatalf("read %q: %v", content, err)
		}
		select {
		case <-written:
			return
		default:
		}
	}
}

func TestAnUnreadableFileIsSetAsideAndNeverOverwritten(t *testing.T) {
	// One directory, so that each file must find a name beside the earlier ones.
	dir, kept := t.TempDir(), map[string]string{}
	for content, cause := range map[string]string{
		"":                            "damaged",
		"\x00\x00\x00":                "damaged",
		`{"version": 1, "da`:          "damaged",
		`{"data": 7}`:                 "damaged",
		`{"version": 1}`:              "damaged",
		`{"version": 1, "data": "x"}`: "damaged",
		`{"version": 1, "data": -1}`:  "negative",
		`{"version": 2, "data": 7}`:   "a newer release wrote it, in format 2",
	} {
		lab.Check(t, os.WriteFile(filepath.Join(dir, "count"), []byte(content), 0o600))
		c := openCounter(dir)
		c.Add(1)
		lab.Check(t, c.Sync())
		aside, ok := c.Aside()
		c.close()
		if !ok || !strings.Contains(aside.Cause.Error(), cause) || !exists(aside.Path) {
			t.Fatalf("%q: got %+v, want %q", content, aside, cause)
		}
		if _, taken := kept[aside.Path]; taken {
			t.Errorf("%s was overwritten", aside.Path)
		}
		kept[aside.Path] = content
		requireSaved(t, dir, 1)
	}
	for path, want := range kept {
		if got, err := os.ReadFile(path); err != nil || string(got) != want {
			t.Errorf("%s has %q, want %q: %v", path, got, want, err)
		}
	}
}

func TestAPipeIsSetAsideAndReportedUntilItIsRemoved(t *testing.T) {
	dir := t.TempDir()
	lab.Check(t, syscall.Mkfifo(filepath.Join(dir, "count"), 0o600))
	c := openCounter(dir)
	defer c.close()
	lab.Check(t, c.Sync())
	aside, _ := c.Aside()
	lab.Check(t, os.Remove(aside.Path))
	lab.Check(t, c.Sync())
	if aside, ok := c.Aside(); ok {
		t.Errorf("still reported: %+v", aside)
	}
}

func TestASecondUserWaitsForTheFirst(t *testing.T) {
	dir := t.TempDir()
	first := openCounter(dir)
	first.Store(7)
	lab.Check(t, first.Sync())
	second := openCounter(dir)
	second.Add(1)
	if err := second.Sync(); !errors.Is(err, errInUse) {
		t.Errorf("got %v", err)
	}
	first.close()
	lab.Eventually(t, "the second has the directory", func() bool { return second.Err() == nil })
	second.close()
	requireSaved(t, dir, 8)
}

func TestARemovedDirectoryIsMadeAgain(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	c := openCounter(dir)
	c.Store(7)
	lab.Check(t, c.Sync())
	lab.Check(t, os.Rename(dir, dir+".gone"))
	c.close()
	requireSaved(t, dir, 7)
}

func TestASlowSaveDelaysNoOtherFile(t *testing.T) {
	path := t.TempDir()
	c := openCounter(path)
	c.Store(7)
	c.close()

	dir := New(path)
	saving, saved := make(chan struct{}), make(chan struct{})
	slow := Open(dir, Format[int]{Name: "slow", Version: 1, Current: sync.OnceValue(func() int {
		close(saving)
		<-saved
		return 0
	})})
	<-saving
	c = openCounterIn(dir)
	lab.Eventually(t, "the other file is restored", func() bool { return c.Load() == 7 })
	close(saved)
	slow.Close()
	<-slow.stopped
	c.close()
}
