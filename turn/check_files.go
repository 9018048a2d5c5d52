package turn

import (
	"bytes"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"
)

// checkFiles refuses a file that is neither a PDF nor text, since a CLI would answer without it.
func (l Limits) checkFiles(files []File) error {
	for index, file := range files {
		switch {
		case strings.TrimSpace(file.Name) == "":
			return Refuse(CodeInvalid, "files[%d] has no name", index)
		case max(len(file.Name), len(file.MimeType)) > l.IDBytes:
			return Refuse(CodeTooLarge, "the name or type of file %.40q has more than %d bytes (TURNPIKE_MAX_ID_BYTES)",
				file.Name, l.IDBytes)
		case strings.ContainsFunc(file.Name+file.MimeType, unicode.IsControl):
			return Refuse(CodeInvalid, "the name or type of file %q has a control character", file.Name)
		}
		if fault := file.fault(); fault != "" {
			return Refuse(CodeInvalid, "file %q %s", file.Name, fault)
		}
	}
	return nil
}

// fault says what is wrong with the file's data, or returns "".
func (f File) fault() string {
	if f.IsPDF() {
		return ""
	}
	if f.claimsPDF() {
		return "is named or typed as a PDF, but does not start with %PDF-"
	}
	if utf8.Valid(f.Data) && bytes.IndexByte(f.Data, 0) < 0 {
		return ""
	}
	switch found := http.DetectContentType(f.Data); {
	case strings.Contains(found, "utf-16"):
		return "is text in UTF-16; save it as UTF-8"
	case strings.HasPrefix(found, "image/"):
		return "holds " + found + "; send it as an image"
	case strings.HasPrefix(found, "text/") && !utf8.Valid(f.Data):
		return "is not valid UTF-8; save it as UTF-8"
	case strings.HasPrefix(found, "text/"):
		return "holds NUL bytes; send a PDF, or text in UTF-8"
	default:
		return "holds " + found + "; send a PDF, or text in UTF-8"
	}
}

// claimsPDF lets a text type overrule the name, since frontends send the text of a PDF under the PDF's name.
func (f File) claimsPDF() bool {
	mimeType := strings.ToLower(f.MimeType)
	return strings.HasPrefix(mimeType, "application/pdf") ||
		strings.HasSuffix(strings.ToLower(f.Name), ".pdf") && !strings.HasPrefix(mimeType, "text/")
}
