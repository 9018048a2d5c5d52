package turn

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func FuzzDecodingIsThatOfEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		``, `null`, `[]`, `{} {}`, `{"message":"a",}`, `{"message":"cut`, `{"message":"a\u0000\ud800\/日本"}`,
		"{\"message\":\"\xff\"}", "{\"message\":\"a\nb\"}", `{"MESSAGE":"a","message":"b","meſſage":"c"}`,
		`{"timeout_seconds":1}`, `{"timeout-seconds":1}`, `{"message":7,"key":"k"}`, `{"message":"a","message":null}`,
		`{"maxTokens":1.0}`, `{"maxTokens":1e2}`, `{"maxTokens":"1"}`, `{"maxTokens":-0}`, `{"maxTokens":01}`,
		`{"maxTokens":46116860184273879040}`, `{"sampling":{"temperature":1e999}}`, `{"retrySeconds":null}`,
		`{"images":[{"data":"QQ=="},{"data":"QU\r\nJD"},{"data":"\/\/\/\/"},{"data":[1,2]},{"data":""},null]}`,
		`{"images":[{"data":"QQ"}]}`, `{"images":[{"data":"QR=="}]}`, `{"files":[{"data":"Q Q=="}]}`,
		`{"images":[{"mimeType":"a"}],"images":[{"data":"QQ=="}]}`, `{"fallbacks":[]}`, `{"stop":[null,"a"]}`,
		`{"metadata": {"a":1, "a":[ 2 ]} ,"schema":null}`, `{"toolChoice":{"name":"f"}}`, `{"toolChoice":7}`,
		`{"metadata":` + strings.Repeat("[", 10_001) + strings.Repeat("]", 10_001) + `}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var got, loose, want, strict Request
		gotErr, wantErr := Unmarshal(data, &got), json.Unmarshal(data, &want)
		if (gotErr == nil) != (wantErr == nil) || wantErr == nil && !reflect.DeepEqual(got, want) {
			t.Errorf("Unmarshal gave %+v, %v; want %+v, %v", got, gotErr, want, wantErr)
		}
		err := UnmarshalLoosely(data, &loose)
		if wantErr == nil && !reflect.DeepEqual(loose, want) || err == nil && !json.Valid(data) {
			t.Errorf("UnmarshalLoosely gave %+v, %v; want %+v, %v", loose, err, want, wantErr)
		}
		if !utf8.Valid(data) || len(data) > MaxArrayItems || bytes.HasPrefix(data, []byte("\uFEFF")) {
			return
		}
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		wantErr = cmp.Or(wantErr, decoder.Decode(&strict))
		got, gotErr = Decode[Request](data)
		if (gotErr == nil) != (wantErr == nil) || wantErr == nil && !reflect.DeepEqual(got, strict) {
			t.Errorf("Decode gave %+v, %v; want %+v, %v", got, gotErr, strict, wantErr)
		}
	})
}

func TestARefusalOfJSONNamesTheCause(t *testing.T) {
	t.Parallel()
	for body, want := range map[string]string{
		``:                            "not valid JSON: it ends too early",
		`{"message":"cut`:             "not valid JSON: it ends too early",
		`{"message":x}`:               "not valid JSON: invalid character 'x' at start of value, at byte 12",
		`{} {}`:                       "after top-level value, at byte 4",
		`[1]`:                         "the body must be a JSON object, not a JSON array",
		`{"images":[{"mime":"a"}]}`:   `unknown field "mime"`,
		`{"images":[{"data":7}]}`:     "images.data must be a string in base64, not a JSON number",
		`{"images":[{"data":"Q!"}]}`:  "an image or a file is not valid: illegal base64 data at input byte 1",
		`{"maxTokens":1.5}`:           "maxTokens must be a whole number, not a JSON number 1.5",
		`{"retrySeconds":"1"}`:        "retrySeconds must be a whole number, not a JSON string",
		`{"stop":"a"}`:                "stop must be an array, not a JSON string",
		`{"stop":[true]}`:             "stop must be a string, not a JSON bool",
		`{"stateless":{}}`:            "stateless must be true or false, not a JSON object",
		`{"sampling":{"topP":1e999}}`: "sampling.topP must be a number, not a JSON number 1e999",
		`{"toolChoice":7}`:            `the body is not valid: toolChoice must be "auto"`,
	} {
		if _, err := Decode[Request]([]byte(body)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", body, err, want)
		}
	}
}

func TestAPrinterKeepsLongAndShortDeltasInOrder(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var printer Printer
		var want string
		for index, size := range rapid.SliceOf(rapid.SampledFrom([]int{1, 1500, ropePartBytes})).Draw(t, "sizes") {
			printed, _ := printer.Print(Event{Type: EventDelta, Text: strings.Repeat(string(rune('a'+index%26)), size)})
			want += printed
		}
		tail, voided := printer.Print(Event{Type: EventDone, Turn: &Turn{State: Succeeded, Text: want + "end"}})
		if printer.Text() != want || tail != "end" || voided {
			t.Fatalf("the tail is %.20q, and voided is %v", tail, voided)
		}
		if want != "" {
			at := rapid.IntRange(0, len(want)-1).Draw(t, "changed")
			other := want[:at] + "!" + want[at+1:]
			all, voided := printer.Print(Event{Type: EventDone, Turn: &Turn{State: Succeeded, Text: other}})
			if !voided || all != other {
				t.Fatalf("another text gave %.20q", all)
			}
		}
	})
}

// Stored digests and older workers depend on every byte.
func TestARequestsJSONIsThatOfEncodingJSON(t *testing.T) {
	t.Parallel()
	data := rapid.Custom(func(t *rapid.T) []byte {
		repeats := rapid.SampledFrom([]int{-1, 0, 1, 1, 4096, 5001}).Draw(t, "repeats")
		if repeats < 0 {
			return nil
		}
		return bytes.Repeat(rapid.SliceOfN(rapid.Byte(), 1, 7).Draw(t, "bytes"), repeats)
	})
	files := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) File {
		return File{Name: rapid.String().Draw(t, "name"), Data: data.Draw(t, "file")}
	}), 0, 2)
	rapid.Check(t, func(t *rapid.T) {
		request := Request{Message: rapid.String().Draw(t, "message"), Files: files.Draw(t, "files")}
		for _, image := range rapid.SliceOfN(data, 0, 2).Draw(t, "images") {
			request.Images = append(request.Images, Image{Data: image})
		}
		for _, earlier := range rapid.SliceOfN(files, 0, 2).Draw(t, "history") {
			request.History = append(request.History, Message{Role: User, Files: earlier})
		}
		want, _ := json.Marshal(request)
		reader, size, err := request.JSON()
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(iotest.HalfReader(reader))
		if err != nil || size != len(want) || !bytes.Equal(got, want) {
			t.Fatalf("got %.300s of size %d, %v; want %.300s of size %d", got, size, err, want, len(want))
		}
		if after, _ := json.Marshal(request); !bytes.Equal(after, want) {
			t.Fatal("the request was changed")
		}
	})
}

func FuzzAnOutlineOfJSONIsJSONWithoutLongStrings(f *testing.F) {
	long := strings.Repeat("x", 70)
	for _, seed := range []string{``, `"`, `{"a":"cut`, `"a\"`, `["` + long, `{"a":"` + long + `\\","b":["\"",1]}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		outline := Outline(data)
		wrong := json.Valid(data) && (!json.Valid([]byte(outline)) || strings.Contains(outline, long))
		if wrong || len(data) <= 64 && outline != string(data) {
			t.Errorf("the outline of %q is %q", data, outline)
		}
	})
}
