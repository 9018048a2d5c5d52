package backends

// API is one entry of models.providers: an HTTP provider that stands in a fallback chain like any CLI.
type API struct {
	// BaseURL is empty for the vendor's own.
	BaseURL string
	// Key is empty for a server that needs none, or to use the vendor's usual variable with the vendor's own URL.
	Key string
	// KeySource names the variable that Key came from, unless it is the entry's own.
	KeySource string
	// Problem, if set, says why this host cannot use the provider, such as a key that it lacks.
	Problem string
	// Headers go with every request, and may hold secrets.
	Headers map[string]string
	// Models are the names that listings show when the config has no allow-list.
	Models []string
	// MaxTokens bounds an answer's length, by model.
	MaxTokens map[string]int
	// ContextWindows are the tokens that a request and its answer may take, by model, for a server that must be told.
	ContextWindows map[string]int
	// Abilities holds, by model, what the config says of a model that cannot be told from its name. The entry ""
	// is for the models that have none.
	Abilities map[string]Abilities
}

// Abilities is what one model of an API provider takes. A nil member is decided by the model's name and the server's
// address.
type Abilities struct {
	// Thinks says that the model takes a thinking level, Schema a JSON Schema for its answer, and PDF such files.
	Thinks, Schema, PDF *bool
	// MaxTokensField is the name under which Chat Completions is given the limit on an answer's length.
	MaxTokensField string
}
