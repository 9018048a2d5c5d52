package backends

import (
	"bytes"
	"errors"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/turn"
)

func TestAnImageThatIsCutShortIsNamed(t *testing.T) {
	t.Parallel()
	var asPNG, asJPEG, asGIF bytes.Buffer
	picture := image.NewGray(image.Rect(0, 0, 8, 8))
	err := errors.Join(png.Encode(&asPNG, picture), jpeg.Encode(&asJPEG, picture, nil),
		gif.Encode(&asGIF, picture, nil))
	if err != nil {
		t.Fatal(err)
	}
	for kind, data := range map[string][]byte{
		"png": asPNG.Bytes(), "jpeg": asJPEG.Bytes(), "gif": asGIF.Bytes(),
		"webp": []byte("RIFF\x10\x00\x00\x00WEBPVP8L\x04\x00\x00\x00data"),
	} {
		err := CheckImages("cli", []turn.Image{
			{MimeType: "image/" + kind, Data: data}, {MimeType: "image/" + kind, Data: data[:len(data)/2]},
		})
		if err == nil || !strings.Contains(err.Error(), "image 2 is damaged") {
			t.Errorf("%s: %v", kind, err)
		}
	}
}
