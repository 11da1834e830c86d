package admin

import (
	"embed"
	"net/http"
)

//go:embed page
var pageFiles embed.FS

// pagePolicy lets the page load its own files and routes, and nothing else.
// Trusted types make it an error for a script to turn any string into markup.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

func addPage(mux *http.ServeMux) {
	// The types are spelled out, since package mime would load the host's whole table.
	for pattern, file := range map[string]struct{ name, contentType string }{
		"GET /{$}":      {"index.html", "text/html; charset=utf-8"},
		"GET /page.css": {"page.css", "text/css; charset=utf-8"},
		"GET /page.js":  {"page.js", "text/javascript; charset=utf-8"},
		"GET /icon.svg": {"icon.svg", "image/svg+xml"},
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Security-Policy", pagePolicy)
			w.Header().Set("Content-Type", file.contentType)
			http.ServeFileFS(w, r, pageFiles, "page/"+file.name)
		})
	}
}
