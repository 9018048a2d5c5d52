package document

import (
	"math"
	"reflect"
	"slices"
	"strings"
)

// Decoder fills Go values from nodes, by their json tags. It collects the errors, so that a caller can read a whole
// file and check once. A field that the document leaves out keeps the value that it had.
//
// A field of type *Node receives the node without decoding it, and is never left nil. A field of type Foreign is not
// read.
type Decoder struct {
	// Getenv gives the value of a ${NAME}.
	Getenv func(string) string
	// Ignored lists the keys that are in the document but have no effect.
	Ignored []string

	failures   []failure
	failedKeys map[string]bool
}

// Foreign is the type of a field whose key belongs to another program, and is so close to one of ours that Shared would
// otherwise refuse it as a misspelling.
type Foreign struct{}

// Ignore adds the key of n to Ignored.
func (d *Decoder) Ignore(n *Node) { d.Ignored = append(d.Ignored, n.Key()) }

// Strict decodes n into the value that target points to, refusing every unknown key.
func (d *Decoder) Strict(n *Node, target any) { d.decode(n, reflect.ValueOf(target).Elem(), true) }

// Shared is like Strict, for a section that also holds another program's keys. It refuses an unknown key only if it
// looks like a misspelling of ours, and ignores the others.
func (d *Decoder) Shared(n *Node, target any) { d.decode(n, reflect.ValueOf(target).Elem(), false) }

// Members returns the values of an object, in the file's order.
func (d *Decoder) Members(n *Node) []*Node {
	if !d.expect(n, object) {
		return nil
	}
	return n.children
}

var nameOfKind = map[kind]string{
	text: "a string", number: "a number", boolean: "true or false", list: "a list [...]", object: "an object {...}",
}

// expect reports whether n holds a value of the kind, and records an error if it holds another.
func (d *Decoder) expect(n *Node, want kind) bool {
	switch n.kind {
	case want, absent:
	case broken:
		d.fail(n, n.err)
	default:
		d.Failf(n, "must be %s, not %s", nameOfKind[want], nameOfKind[n.kind])
	}
	return n.kind == want
}

func (d *Decoder) decode(n *Node, target reflect.Value, strict bool) {
	if target.Type() == reflect.TypeFor[*Node]() {
		target.Set(reflect.ValueOf(n))
		return
	}
	switch target.Kind() {
	case reflect.Struct:
		d.decodeStruct(n, target, strict)
	case reflect.Pointer:
		if n.Present() {
			target.Set(reflect.New(target.Type().Elem()))
			d.decode(n, target.Elem(), strict)
		}
	case reflect.Slice:
		if d.expect(n, list) {
			target.Set(reflect.MakeSlice(target.Type(), len(n.children), len(n.children)))
			for i, item := range n.children {
				if !item.Present() {
					d.Failf(item, "is null; give a value or remove it")
				}
				d.decode(item, target.Index(i), strict)
			}
		}
	case reflect.Map:
		if d.expect(n, object) {
			target.Set(reflect.MakeMap(target.Type()))
			for _, member := range n.children {
				value := reflect.New(target.Type().Elem()).Elem()
				d.decode(member, value, strict)
				target.SetMapIndex(reflect.ValueOf(member.Name), value)
			}
		}
	default:
		d.decodeScalar(n, target)
	}
}

func (d *Decoder) decodeScalar(n *Node, target reflect.Value) {
	const largestExact = 1 << 53
	switch {
	case target.Kind() == reflect.String && n.isSecretRef():
		target.SetString(d.resolveSecretRef(n))
	case target.Kind() == reflect.String:
		if d.expect(n, text) {
			target.SetString(d.expand(n))
		}
	case target.Kind() == reflect.Bool:
		if d.expect(n, boolean) {
			target.SetBool(n.boolean)
		}
	case target.CanFloat():
		if d.expect(n, number) {
			if math.IsNaN(n.number) {
				d.Failf(n, "must be a number, not NaN")
			}
			target.SetFloat(n.number)
		}
	case target.CanInt():
		if d.expect(n, number) {
			if n.number != math.Trunc(n.number) || n.number < 0 || n.number > largestExact {
				d.Failf(n, "must be a whole number, not negative and below 2^53")
			}
			target.SetInt(int64(n.number))
		}
	}
}

func (d *Decoder) decodeStruct(n *Node, target reflect.Value, strict bool) {
	members := d.Members(n)
	var known, foreign []string
	for _, field := range reflect.VisibleFields(target.Type()) {
		key := keyOf(field)
		switch {
		case field.Type == reflect.TypeFor[Foreign]():
			foreign = append(foreign, key)
		case key != "":
			known = append(known, key)
			d.decode(n.Get(key), target.FieldByIndex(field.Index), strict)
		}
	}
	for _, member := range members {
		switch {
		case slices.Contains(known, member.Name):
		case strict, !slices.Contains(foreign, member.Name) && Misspelt(member.Name, known):
			d.Failf(member, "unknown key; %s", Suggest(member.Name, known))
		default:
			d.Ignore(member)
		}
	}
}

func keyOf(field reflect.StructField) string {
	key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return strings.TrimPrefix(key, "-")
}
