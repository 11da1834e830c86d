package daemon

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/text"
)

const (
	// logBacklog is how many lines may wait for a slow reader.
	logBacklog = 1024
	// logFlushTimeout is how long a stuck reader may delay the daemon's exit.
	logFlushTimeout = time.Second
)

// logOutput is the daemon's log. Writing a line never waits: a stalled journald
// or a full disk must not stop the heartbeats.
type logOutput struct {
	*zap.Logger
	level zap.AtomicLevel
	lines chan string
	// dropped counts the lines since the log last said so, and droppedTotal all of them.
	dropped, droppedTotal atomic.Uint64
	encoder               zapcore.Encoder
	escape                func(string) string
	// writing is held for each write to out.
	writing sync.Mutex
	out     io.Writer
	closing chan struct{}
	closed  chan struct{}
}

func openLog(cfg config.Log, out io.Writer, isTerminal bool) *logOutput {
	l := &logOutput{
		level:   zap.NewAtomicLevel(),
		lines:   make(chan string, logBacklog),
		closing: make(chan struct{}),
		closed:  make(chan struct{}),
	}
	l.setLevel(cfg.Level)

	keys := zap.NewProductionEncoderConfig()
	keys.EncodeTime, keys.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	encoder, escape := zapcore.NewJSONEncoder(keys), text.JSON
	if cfg.Format == "console" || cfg.Format != "json" && isTerminal {
		keys.ConsoleSeparator, keys.EncodeLevel = " ", zapcore.CapitalLevelEncoder
		encoder = zapcore.NewConsoleEncoder(keys)
		escape = func(line string) string { return text.Line(strings.TrimSuffix(line, "\n")) + "\n" }
	}
	l.Logger = zap.New(zapcore.NewCore(encoder, zapcore.AddSync(l), l.level))
	l.encoder, l.escape, l.out = encoder, escape, out
	go l.copyLines()
	return l
}

func (l *logOutput) setLevel(name string) {
	if level, err := zapcore.ParseLevel(name); err == nil {
		l.level.SetLevel(level)
	}
}

// Write takes one line from zap.
func (l *logOutput) Write(line []byte) (int, error) {
	select {
	case l.lines <- string(line):
	default:
		l.dropped.Add(1)
		l.droppedTotal.Add(1)
	}
	return len(line), nil
}

// appendLine encodes a line for writeLines, whatever the level.
func (l *logOutput) appendLine(lines []byte, entry zapcore.Entry, fields ...zapcore.Field) []byte {
	line, err := l.encoder.EncodeEntry(entry, fields)
	if err != nil {
		return lines
	}
	defer line.Free()
	return append(lines, l.escape(line.String())...)
}

// writeLines waits for the reader, and reports whether the log is still open.
func (l *logOutput) writeLines(lines []byte) bool {
	l.writing.Lock()
	defer l.writing.Unlock()
	select {
	case <-l.closed:
		return false
	default:
		_, _ = l.out.Write(lines) // There is nowhere to report it.
		return true
	}
}

func (l *logOutput) copyLines() {
	defer close(l.closed)
	for {
		select {
		case line := <-l.lines:
			l.writeLines([]byte(l.escape(line)))
			if len(l.lines) == 0 && l.dropped.Load() > 0 {
				l.Warn(fmt.Sprintf("%d lines of this log were dropped because its reader was too slow", l.dropped.Swap(0)))
			}
		case <-l.closing:
			if len(l.lines) == 0 {
				return
			}
		}
	}
}

// close writes out the lines that are waiting.
func (l *logOutput) close() {
	close(l.closing)
	select {
	case <-l.closed:
	case <-time.After(logFlushTimeout):
	}
}
