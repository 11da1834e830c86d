package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/cpvip/cpvip/internal/follow"
	"github.com/cpvip/cpvip/internal/text"
)

// maxConcurrentAnswers bounds the work that clients of /status, and of
// /metrics, can cause at once.
const maxConcurrentAnswers = 4

// readOnlyRoutes are those that a web config's passwords protect.
func readOnlyRoutes(daemon Daemon, metrics http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", limitConcurrency(metrics))
	mux.Handle("GET /status", limitConcurrency(statusHandler(daemon)))
	mux.Handle("GET /traffic", limitConcurrency(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, daemon.Traffic())
	})))
	mux.Handle("GET "+follow.Route, &follow.Server{List: daemon.Listing})
	addPage(mux)
	return mux
}

// withProbes puts /livez and /readyz before next. They need no password and
// have no rate limit, or the kubelet would take a 401 or 429 for a dead daemon.
func withProbes(daemon Daemon, next http.Handler) http.Handler {
	live := probe(daemon.Live)
	ready := probe(func(context.Context) error { return daemon.Ready() })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		switch {
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "this port is read-only", http.StatusMethodNotAllowed)
		case r.URL.Path == "/livez":
			live.ServeHTTP(w, r)
		case r.URL.Path == "/readyz":
			ready.ServeHTTP(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// probe answers 200 if its function returns nil, and else 503 with the reason.
type probe func(context.Context) error

func (check probe) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), answerTimeout)
	defer cancel()
	if err := check(ctx); err != nil {
		http.Error(w, text.Lines(err.Error()), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintln(w, "ok")
}

func statusHandler(daemon Daemon) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), answerTimeout)
		defer cancel()
		writeJSON(w, http.StatusOK, daemon.Status(ctx))
	})
}

// limitConcurrency makes requests beyond maxConcurrentAnswers wait.
func limitConcurrency(next http.Handler) http.Handler {
	slots := make(chan struct{}, maxConcurrentAnswers)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
			http.Error(w, "stopping", http.StatusServiceUnavailable)
		}
	})
}

func writeJSON(w http.ResponseWriter, code int, value any) {
	data, err := json.Marshal(value)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	fmt.Fprintln(w, text.JSON(string(data)))
}
