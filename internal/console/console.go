// Package console serves the operator's web pages. Their files hold no data: the console asks for a token and then uses
// the HTTP API like any other client.
package console

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed assets/index.html assets/logo.svg assets/main.js assets/*/*.js assets/styles assets/marked/LICENSE
var files embed.FS

// policy lets the page load only our own files, and the images that a request carries as data. It also requires Trusted
// Types and allows none, which makes the browser refuse to parse any string as markup, so a turn's text cannot become a
// script.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// Mount serves the page at / and its files under /assets/.
func Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET /{$}", func(writer http.ResponseWriter, request *http.Request) {
		serve(writer, request, "assets/index.html")
	})
	mux.HandleFunc("GET /assets/{path...}", func(writer http.ResponseWriter, request *http.Request) {
		serve(writer, request, "assets/"+request.PathValue("path"))
	})
}

func serve(writer http.ResponseWriter, request *http.Request, path string) {
	if file, err := fs.Stat(files, path); err != nil || file.IsDir() {
		http.NotFound(writer, request)
		return
	}
	header := writer.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-cache")
	http.ServeFileFS(writer, request, files, path)
}
