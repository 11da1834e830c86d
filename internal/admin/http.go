package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"

	"github.com/prometheus/exporter-toolkit/web"
	"go.uber.org/zap"
	"go.uber.org/zap/zapio"

	"github.com/cpvip/cpvip/internal/config"
)

// HTTP is the server of the read-only routes.
type HTTP struct {
	config config.HTTP
	logger *zap.Logger
	fixed  []net.Listener
	// nodeListeners hands Serve the listener that SetNodeAddress made.
	nodeListeners chan net.Listener

	mu       sync.Mutex
	node     net.Listener
	nodeAddr netip.Addr
	closed   bool
}

// ListenHTTP binds the addresses that cfg lists, and checks its web config.
// With the routes off, it returns a server that serves nothing.
func ListenHTTP(cfg config.HTTP, logger *zap.Logger) (*HTTP, error) {
	if err := web.Validate(cfg.WebConfigFile); err != nil {
		return nil, fmt.Errorf("http.webConfigFile %s cannot be used: %w", cfg.WebConfigFile, err)
	}
	h := &HTTP{config: cfg, logger: logger, nodeListeners: make(chan net.Listener, 1)}
	for _, address := range cfg.Listen {
		listener, err := h.listen(address)
		if err != nil {
			h.Close()
			return nil, err
		}
		h.fixed = append(h.fixed, listener)
	}
	return h, nil
}

// SetNodeAddress also serves on the node's own address, if the config asks for
// that, in place of the one set before. It may be called before or during
// Serve, and again with the same address.
func (h *HTTP) SetNodeAddress(addr netip.Addr) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	address := netip.AddrPortFrom(addr, h.config.NodePort)
	if h.closed || address.Port() == 0 || !addr.IsValid() || addr == h.nodeAddr || covers(h.config.Listen, address) {
		return nil
	}
	listener, err := h.listen(address)
	if err != nil {
		return err
	}
	if h.node != nil {
		_ = h.node.Close()
	}
	h.node, h.nodeAddr = listener, addr
	select {
	case <-h.nodeListeners: // Serve never saw the one before.
	default:
	}
	h.nodeListeners <- listener
	return nil
}

// Addresses returns where the config's own entries listen.
func (h *HTTP) Addresses() []net.Addr {
	var addresses []net.Addr
	for _, listener := range h.fixed {
		addresses = append(addresses, listener.Addr())
	}
	return addresses
}

// Close frees the addresses. It is harmless during or after Serve.
func (h *HTTP) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	for _, listener := range h.fixed {
		_ = listener.Close()
	}
	if h.node != nil {
		_ = h.node.Close()
	}
}

// Serve answers for daemon until ctx ends.
func (h *HTTP) Serve(ctx context.Context, daemon Daemon) error {
	defer h.Close()
	routes := readOnlyRoutes(daemon, metricsHandler(daemon, h.logger))
	var servers sync.WaitGroup
	for _, listener := range h.fixed {
		servers.Go(func() { h.serveOn(ctx, listener, daemon, routes) })
	}
	for {
		select {
		case listener := <-h.nodeListeners:
			servers.Go(func() { h.serveOn(ctx, listener, daemon, routes) })
		case <-ctx.Done():
			servers.Wait()
			return nil
		}
	}
}

func (h *HTTP) serveOn(ctx context.Context, listener net.Listener, daemon Daemon, routes http.Handler) {
	// What clients get wrong, such as a failed handshake, is theirs to log.
	clientErrors, _ := zap.NewStdLogAt(h.logger, zap.DebugLevel)
	server := &http.Server{
		Handler:        routes,
		ReadTimeout:    requestTimeout,
		WriteTimeout:   responseTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxRequestBytes,
		HTTP2:          &http.HTTP2Config{MaxConcurrentStreams: 2 * maxConcurrentAnswers},
		ErrorLog:       clientErrors,
	}
	// The toolkit wraps server.Handler in its password check and then serves.
	// This hook, which runs before the first accept, is the one chance to put
	// something outside that check.
	server.BaseContext = func(net.Listener) context.Context {
		server.Handler = withProbes(daemon, server.Handler)
		return ctx
	}
	toolkitErrors := slog.New(slog.NewTextHandler(
		&zapio.Writer{Log: h.logger, Level: zap.WarnLevel}, &slog.HandlerOptions{Level: slog.LevelWarn}))
	err := serveUntil(ctx, server, func() error {
		return web.Serve(listener, server, &web.FlagConfig{WebConfigFile: &h.config.WebConfigFile}, toolkitErrors)
	})
	if err != nil && !errors.Is(err, net.ErrClosed) {
		// The VIP matters more than its status page, so the daemon goes on.
		h.logger.Error("stopped serving HTTP", zap.Stringer("address", listener.Addr()), zap.Error(err))
		_ = listener.Close()
	}
}
