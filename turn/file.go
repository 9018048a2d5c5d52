package turn

import "bytes"

// File is a document sent with a message: a PDF, or text in UTF-8. Data is base64 in JSON.
type File struct {
	Name     string `json:"name"`
	MimeType string `json:"mimeType,omitempty"`
	Data     []byte `json:"data"`
}

// IsPDF goes by the file's bytes, since MimeType is often wrong. Any other file of an accepted turn is text.
func (f File) IsPDF() bool { return bytes.HasPrefix(f.Data, []byte("%PDF-")) }
