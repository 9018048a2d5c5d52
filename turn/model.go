package turn

import "strings"

// SplitModel splits provider/model at its first slash.
func SplitModel(ref string) (provider, model string) {
	provider, model, _ = strings.Cut(ref, "/")
	return provider, model
}

// ProviderOf returns the provider of a provider/model.
func ProviderOf(ref string) string {
	provider, _ := SplitModel(ref)
	return provider
}
