package openai

// Models is a list of models.
type Models struct {
	Object string  `json:"object"`
	Data   []Model `json:"data"`
}

// Model is an item of Models.
type Model struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
}

// NewModel describes the model with this name.
func NewModel(name string) Model {
	return Model{ID: name, Object: "model", OwnedBy: "turnpike"}
}

// ModelList returns the body of GET /v1/models.
func ModelList(names []string) Models {
	list := Models{Object: "list", Data: []Model{}}
	for _, name := range names {
		list.Data = append(list.Data, NewModel(name))
	}
	return list
}
