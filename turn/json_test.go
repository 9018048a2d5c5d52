package turn

import (
	"bytes"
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
		var got, want Request
		gotErr, wantErr := Unmarshal(data, &got), json.Unmarshal(data, &want)
		if !reflect.DeepEqual(got, want) || fmt.Sprint(gotErr) != fmt.Sprint(wantErr) {
			t.Errorf("Unmarshal gave %+v, %v; want %+v, %v", got, gotErr, want, wantErr)
		}
		if !utf8.Valid(data) || len(data) > MaxArrayItems {
			return
		}
		got, gotErr = Decode[Request](data)
		want, wantErr = decodeBad[Request](bytes.TrimPrefix(data, []byte("\uFEFF")))
		if !reflect.DeepEqual(got, want) || fmt.Sprint(gotErr) != fmt.Sprint(wantErr) {
			t.Errorf("Decode gave %+v, %v; want %+v, %v", got, gotErr, want, wantErr)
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
