package backends

import (
	"bytes"
	"encoding/binary"

	"github.com/turnpike/turnpike/turn"
)

// CheckImages refuses an image that is not a whole PNG, JPEG, GIF or WebP file. It is for a CLI that would skip
// such an image and answer without having seen it. It looks for the file's end and decodes nothing, so a small file
// cannot make it use much time or memory.
func CheckImages(provider string, images []turn.Image) error {
	for i, image := range images {
		data := image.Data
		var whole bool
		switch image.MimeType {
		case "image/png":
			whole = bytes.Contains(data, []byte("IHDR")) && bytes.Contains(data, []byte("IEND"))
		case "image/jpeg":
			whole = bytes.Contains(data, []byte("\xff\xd9"))
		case "image/gif":
			whole = bytes.Contains(data, []byte("\x00;"))
		case "image/webp":
			whole = isWholeWebP(data)
		default:
			return Reported(turn.ClassInvalid, "image %d is %.40s, which %s cannot read; send PNG, JPEG, GIF or WebP",
				i+1, image.MimeType, provider)
		}
		if !whole {
			return Reported(turn.ClassInvalid,
				"image %d is damaged or cut short; save it again, and send the whole file", i+1)
		}
	}
	return nil
}

// isWholeWebP reports whether the file is as long as its header says.
func isWholeWebP(data []byte) bool {
	const headerBytes = 8
	return len(data) > headerBytes && int64(binary.LittleEndian.Uint32(data[4:])) <= int64(len(data)-headerBytes)
}
