package anthropic

import (
	"net/url"
	"slices"
	"strconv"
	"time"
)

// Models is a page of models.
type Models struct {
	Data    []Model `json:"data"`
	HasMore bool    `json:"has_more"`
	FirstID *string `json:"first_id"`
	LastID  *string `json:"last_id"`
}

// Model is an item of Models.
type Model struct {
	Type        string    `json:"type"`
	ID          string    `json:"id"`
	DisplayName string    `json:"display_name"`
	CreatedAt   time.Time `json:"created_at"`
}

// NewModel describes the model with this name. The epoch is Anthropic's way to say that a date is unknown.
func NewModel(name string) Model {
	return Model{Type: "model", ID: name, DisplayName: name, CreatedAt: time.Unix(0, 0).UTC()}
}

// ModelPage returns the body of GET /v1/models. Without a limit, it has all the names.
func ModelPage(names []string, query url.Values) (Models, error) {
	for _, field := range []string{"after_id", "before_id"} {
		if !query.Has(field) {
			continue
		}
		switch at := slices.Index(names, query.Get(field)); {
		case at < 0:
			return Models{}, invalid("%s is %.200q, which is not among the models", field, query.Get(field))
		case field == "after_id":
			names = names[at+1:]
		default:
			names = names[:at]
		}
	}
	page := Models{Data: []Model{}}
	if query.Has("limit") {
		limit, err := strconv.Atoi(query.Get("limit"))
		if err != nil || limit < 1 {
			return Models{}, invalid("limit must be at least 1, not %.40q", query.Get("limit"))
		}
		if page.HasMore = len(names) > limit; page.HasMore && query.Has("before_id") {
			names = names[len(names)-limit:]
		} else if page.HasMore {
			names = names[:limit]
		}
	}
	for _, name := range names {
		page.Data = append(page.Data, NewModel(name))
	}
	if len(names) > 0 {
		page.FirstID, page.LastID = &names[0], &names[len(names)-1]
	}
	return page, nil
}
