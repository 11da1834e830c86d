package admin

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/cpvip/cpvip/internal/config"
	"github.com/cpvip/cpvip/internal/reexec"
	"github.com/cpvip/cpvip/internal/status"
)

// The control socket speaks HTTP, with these two as the bodies of a POST.
type (
	request struct {
		Target  string                  `json:"target,omitempty"`
		Timeout time.Duration           `json:"timeout,omitempty"`
		Restart uint64                  `json:"restart,omitempty"`
		Filter  status.ConnectionFilter `json:"filter,omitzero"`
	}
	reply struct {
		Message string `json:"message,omitempty"`
		Reloaded
		Events      []status.Event      `json:"events,omitempty"`
		Connections []status.Connection `json:"connections,omitempty"`
		Notes       []string            `json:"notes,omitempty"`
		Restart     uint64              `json:"restart,omitempty"`
		Error       string              `json:"error,omitempty"`
		// BadConfig means that the error is in the config file.
		BadConfig bool `json:"badConfig,omitempty"`
	}
)

// Reloaded is the result of a reload.
type Reloaded struct {
	// Changes describes what was applied, and Keys names it.
	Changes []string `json:"changes,omitempty"`
	Keys    []string `json:"keys,omitempty"`
	// NeedRestart has the keys for which a valid file was refused.
	NeedRestart []string `json:"needRestart,omitempty"`
}

// Control is the server on the Unix socket, the only one that changes anything.
type Control struct {
	listener *socketListener
	logger   *zap.Logger
}

// ListenControl makes the socket, and its directory if needed. It replaces a
// dead daemon's socket, and fails with ErrRunning if another daemon uses it.
func ListenControl(path string, logger *zap.Logger) (*Control, error) {
	listener, err := listenSocket(path)
	if err != nil {
		return nil, err
	}
	return &Control{listener, logger}, nil
}

// ResumeControl serves on the socket that Keep left at path. It closes kept.
func ResumeControl(path string, kept int, logger *zap.Logger) (*Control, error) {
	defer reexec.Close(kept)
	socket, err := reexec.Listener(kept)
	if err != nil {
		return nil, cannotListen(path, err)
	}
	listener, err := ownSocket(path, socket)
	if err != nil {
		return nil, err
	}
	return &Control{listener, logger}, nil
}

// Keep returns a descriptor for ResumeControl, and makes Close leave the socket in place.
// Until then, clients wait.
func (c *Control) Keep() (int, error) {
	kept, err := reexec.Keep(c.listener)
	if err == nil {
		c.listener.remove.Do(func() {})
	}
	return kept, err
}

// Close removes the socket. It is harmless during or after Serve.
func (c *Control) Close() { _ = c.listener.Close() }

// Serve answers for daemon until ctx ends, and then removes the socket.
func (c *Control) Serve(ctx context.Context, daemon Daemon) error {
	defer c.Close()
	// No write timeout: a drain takes as long as its caller allows.
	server := &http.Server{
		Handler:           controlRoutes(daemon),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: requestTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxRequestBytes,
		ErrorLog:          zap.NewStdLog(c.logger),
	}
	return serveUntil(ctx, server, func() error { return server.Serve(c.listener) })
}

func controlRoutes(daemon Daemon) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /status", statusHandler(daemon))
	mux.Handle("POST /live", command(func(ctx context.Context, _ request, _ *reply) error {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		return daemon.Live(ctx)
	}))
	mux.Handle("POST /reload", command(func(ctx context.Context, _ request, out *reply) error {
		changes, err := daemon.Reload(ctx)
		if refused, ok := errors.AsType[*config.Error](err); ok {
			out.NeedRestart = refused.NeedRestart
		} else if err == nil {
			out.Changes, out.Keys = changes.Lines(), changes.Keys()
		}
		return err
	}))
	mux.Handle("POST /restart", command(func(ctx context.Context, _ request, out *reply) (err error) {
		out.Restart, err = daemon.Restart(ctx)
		return err
	}))
	mux.Handle("POST /restarted", command(func(_ context.Context, in request, out *reply) (err error) {
		out.Message, err = daemon.Restarted(in.Restart)
		return err
	}))
	mux.Handle("POST /handover", command(func(ctx context.Context, in request, out *reply) (err error) {
		out.Message, err = daemon.Handover(ctx, in.Target)
		return err
	}))
	mux.Handle("POST /drain", command(func(ctx context.Context, in request, out *reply) (err error) {
		out.Message, err = daemon.Drain(ctx, in.Target, in.Timeout)
		return err
	}))
	mux.Handle("POST /undrain", command(func(ctx context.Context, in request, out *reply) (err error) {
		out.Message, err = daemon.Undrain(ctx, in.Target)
		return err
	}))
	mux.Handle("POST /forget", command(func(ctx context.Context, in request, out *reply) (err error) {
		out.Message, err = daemon.Forget(ctx, in.Target)
		return err
	}))
	mux.Handle("POST /events", command(func(ctx context.Context, _ request, out *reply) error {
		out.Events = daemon.Events(ctx)
		return nil
	}))
	mux.Handle("POST /connections", command(func(ctx context.Context, in request, out *reply) (err error) {
		out.Connections, out.Notes, err = daemon.Connections(ctx, in.Filter)
		return err
	}))
	return mux
}

// command is the handler of a POST.
type command func(ctx context.Context, in request, out *reply) error

func (run command) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in request
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes)).Decode(&in); err != nil {
		writeJSON(w, http.StatusBadRequest, reply{Error: "the daemon cannot read the request: " + err.Error()})
		return
	}
	var out reply
	code := http.StatusOK
	if err := run(r.Context(), in, &out); err != nil {
		code = http.StatusConflict
		out.Error, out.BadConfig = err.Error(), errors.As(err, new(*config.Error))
	}
	writeJSON(w, code, out)
}
