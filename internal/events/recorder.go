package events

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Recorder is a zap core, so that one logging call reaches both the log and a Store.
type Recorder struct {
	Store *Store
	Node  string
	// Started is when this node's daemon started.
	Started time.Time
	// Added is called after each record. It must not block.
	Added func()
}

// Tee returns a logger whose messages from info up are also recorded, whatever the log's level.
func (r *Recorder) Tee(logger *zap.Logger) *zap.Logger {
	return logger.WithOptions(zap.WrapCore(func(log zapcore.Core) zapcore.Core { return zapcore.NewTee(log, r) }))
}

// Write implements zapcore.Core.
func (r *Recorder) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	record := Record{Time: entry.Time, Node: r.Node, Message: withDetails(entry.Message, fields)}
	for _, field := range fields {
		if topic, ok := field.Interface.(Topic); ok && topic.Subject != "" {
			record.Topic, record.Initial = topic, !r.hasRecorded(topic.Subject)
		} else if field.Key == "code" && record.Subject == "" {
			record.Subject = entry.Message // Several nodes may give the same warning.
		}
	}
	r.Store.Add(record)
	r.Added()
	return nil
}

func (r *Recorder) hasRecorded(subject string) bool {
	r.Store.mu.Lock()
	defer r.Store.mu.Unlock()
	return slices.ContainsFunc(r.Store.entries, func(e entry) bool {
		return e.Subject == subject && e.Node == r.Node && !e.Time.Before(r.Started)
	})
}

// withDetails appends the fields whose values are not already in the message.
func withDetails(message string, fields []zapcore.Field) string {
	var details []string
	for _, field := range fields {
		encoded := zapcore.NewMapObjectEncoder()
		field.AddTo(encoded)
		value, ok := encoded.Fields[field.Key]
		word, isText := value.(string)
		if ok && field.Key != "code" && (!isText || !strings.Contains(message, word)) {
			details = append(details, fmt.Sprint(field.Key, " ", value))
		}
	}
	if len(details) == 0 {
		return message
	}
	return message + " (" + strings.Join(details, ", ") + ")"
}

// Check implements zapcore.Core.
func (r *Recorder) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if r.Enabled(entry.Level) {
		return checked.AddCore(entry, r)
	}
	return checked
}

// Enabled implements zapcore.Core.
func (*Recorder) Enabled(level zapcore.Level) bool { return level >= zapcore.InfoLevel }

// With implements zapcore.Core. An event has only the fields of its own call.
func (r *Recorder) With([]zapcore.Field) zapcore.Core { return r }

// Sync implements zapcore.Core.
func (*Recorder) Sync() error { return nil }
