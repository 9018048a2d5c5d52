package turn

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"io"
	"slices"
)

// JSON returns a reader of exactly what json.Marshal returns for the request, and the size of that. The base64 of
// images and files is made as it is read, so it takes no memory, and no time if only the size is wanted.
func (r Request) JSON() (_ io.Reader, size int, _ error) {
	var attached attachments
	r.Images = slices.Clone(r.Images)
	for index := range r.Images {
		attached.take(&r.Images[index].Data)
	}
	r.Files = attached.takeFrom(r.Files)
	r.History = slices.Clone(r.History)
	for index, message := range r.History {
		r.History[index].Files = attached.takeFrom(message.Files)
	}
	rest, err := json.Marshal(r)
	if err != nil || len(attached.data) == 0 {
		return bytes.NewReader(rest), len(rest), err
	}
	marker := base64.StdEncoding.AppendEncode(nil, attached.marker)
	var readers []io.Reader
	for _, data := range attached.data {
		var before []byte
		before, rest, _ = bytes.Cut(rest, marker)
		readers = append(readers, bytes.NewReader(before), &base64Reader{data: data})
		size += len(before) + base64.StdEncoding.EncodedLen(len(data))
	}
	return io.MultiReader(append(readers, bytes.NewReader(rest))...), size + len(rest), nil
}

// attachments holds the data of a request's images and files, in the order of its JSON.
type attachments struct {
	data [][]byte
	// marker takes the place of each in the request. It is random, so that no text of a caller holds it.
	marker []byte
}

func (a *attachments) take(data *[]byte) {
	if len(*data) == 0 {
		return
	}
	if a.marker == nil {
		a.marker = []byte(rand.Text())
	}
	a.data = append(a.data, *data)
	*data = a.marker
}

func (a *attachments) takeFrom(files []File) []File {
	files = slices.Clone(files)
	for index := range files {
		a.take(&files[index].Data)
	}
	return files
}

// base64Reader reads data in base64. The standard library has only a writer for that.
type base64Reader struct {
	data    []byte
	encoded bytes.Buffer
}

func (r *base64Reader) Read(into []byte) (int, error) {
	const step = 3 << 12 // A multiple of three needs no padding.
	if r.encoded.Len() == 0 {
		next := r.data[:min(len(r.data), step)]
		r.data = r.data[len(next):]
		r.encoded.Reset()
		r.encoded.Write(base64.StdEncoding.AppendEncode(r.encoded.AvailableBuffer(), next))
	}
	return r.encoded.Read(into)
}
