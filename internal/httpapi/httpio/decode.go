package httpio

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/turn"
)

// maxUnread bounds the names of a request's unread fields, which go into a header.
const maxUnread = 32

// Unneeded is a field that asks for nothing, such as one that an SDK adds to an answer before it sends that back.
type Unneeded struct{}

// UnmarshalJSON implements json.Unmarshaler.
func (*Unneeded) UnmarshalJSON([]byte) error { return nil }

// Decode reads a vendor's request. Vendors add fields all the time, so it does not refuse one that Body lacks. It
// returns the paths of those, such as "messages.name", unless their values are null or empty.
func Decode[Body any](data []byte) (body Body, unread []string, _ error) {
	if err := turn.RefuseJSON(turn.Unmarshal(data, &body)); err != nil {
		return body, nil, err
	}
	findUnread(gjson.Parse(turn.Outline(data)), reflect.TypeFor[Body](), "", &unread)
	return body, unread, nil
}

func findUnread(value gjson.Result, into reflect.Type, path string, unread *[]string) {
	switch {
	case into.Kind() == reflect.Pointer:
		findUnread(value, into.Elem(), path, unread)
	case into.Kind() == reflect.Slice && into.Elem().Kind() == reflect.Struct && value.IsArray():
		for _, item := range value.ForEach {
			findUnread(item, into.Elem(), path, unread)
		}
	case into.Kind() == reflect.Struct && into != reflect.TypeFor[Unneeded]() && value.IsObject():
		fields := fieldsOf(into)
		for key, member := range value.ForEach {
			field, known := fields[strings.ToLower(key.Str)]
			switch {
			case known && member.Type == gjson.JSON:
				findUnread(member, field, path+strings.ToLower(key.Str)+".", unread)
			case known || len(*unread) > maxUnread || slices.Contains([]string{"null", `""`, "[]", "{}"}, member.Raw):
			case len(*unread) == maxUnread:
				*unread = append(*unread, "...")
			default:
				if name := path + headerSafe(key.Str); !slices.Contains(*unread, name) {
					*unread = append(*unread, name)
				}
			}
		}
	}
}

var fieldsByType sync.Map

// fieldsOf returns the types of a struct's fields by their names in JSON.
func fieldsOf(object reflect.Type) map[string]reflect.Type {
	if known, ok := fieldsByType.Load(object); ok {
		return known.(map[string]reflect.Type)
	}
	fields := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(object) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = field.Type
		}
	}
	fieldsByType.Store(object, fields)
	return fields
}

// headerSafe returns a caller's name for a field as one short item of a header's list.
func headerSafe(name string) string {
	return strings.Map(func(char rune) rune {
		if char > ' ' && char <= '~' && char != ',' {
			return char
		}
		return '?'
	}, fmt.Sprintf("%.40s", name))
}

// DecodeList decodes an array that the APIs also take as a string, which stands for the one item that fromText makes.
func DecodeList[List ~[]Item, Item any](data []byte, list *List, name string, fromText func(string) Item) error {
	switch data[0] {
	case '[', 'n':
		var items []Item
		err := turn.Unmarshal(data, &items)
		*list = items
		return err
	case '"':
		// Most text has no escapes, and a chat is sent whole with every request, so this spares a second decoding.
		var text string
		if bytes.IndexByte(data, '\\') < 0 {
			text = string(data[1 : len(data)-1])
		} else if err := turn.Unmarshal(data, &text); err != nil {
			return err
		}
		*list = List{fromText(text)}
		return nil
	default:
		return fmt.Errorf("%s must be a string or an array", name)
	}
}
