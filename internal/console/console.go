// Package console serves the operator's web page. Its files hold no data: the page asks for a token and then uses the
// HTTP API like any other client.
package console

import (
	"embed"
	"net/http"
)

//go:embed assets
var files embed.FS

// policy lets the page load only our own files. It also requires Trusted Types and allows none, which makes the browser
// refuse to parse any string as markup, so a turn's text cannot become a script.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// Mount serves the page at / and its files under /assets/.
func Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET /{$}", func(writer http.ResponseWriter, request *http.Request) {
		serve(writer, request, "index.html")
	})
	mux.HandleFunc("GET /assets/{name}", func(writer http.ResponseWriter, request *http.Request) {
		serve(writer, request, request.PathValue("name"))
	})
}

func serve(writer http.ResponseWriter, request *http.Request, name string) {
	header := writer.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-cache")
	http.ServeFileFS(writer, request, files, "assets/"+name)
}
