package httpapi

import (
	"net/http"

	"github.com/rs/cors"

	"github.com/turnpike/turnpike/internal/httpapi/httpio"
)

// AllowOrigins lets the pages of these origins call handler from a browser. They still need a token.
func AllowOrigins(origins []string, handler http.Handler) http.Handler {
	if len(origins) == 0 {
		return handler // The library would take an empty list to mean every origin.
	}
	const preflightSeconds = 600
	return cors.New(cors.Options{
		AllowedOrigins: origins, AllowedMethods: []string{http.MethodGet, http.MethodPost, http.MethodDelete},
		// Each SDK sends headers of its own, and adds more with each release.
		AllowedHeaders: []string{"*"},
		ExposedHeaders: httpio.ExposedHeaders, MaxAge: preflightSeconds,
	}).Handler(handler)
}
