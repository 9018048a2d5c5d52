package generic

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// imageMention, as imageArg, names each image in the prompt as @path.
const imageMention = "@"

var imageFileTypes = map[string]string{
	"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif", "image/webp": "webp",
	"image/heic": "heic", "image/heif": "heif",
}

// addImages writes the prompt's images to a private folder, and returns the prompt's text. It names the files in flags
// if the CLI has a flag for them, and otherwise in that text.
func (c *command) addImages(prompt backends.Prompt) (text string, err error) {
	if len(prompt.Images) == 0 {
		return prompt.Text, nil
	}
	paths, err := c.writeImages(prompt.Images)
	if err != nil {
		return "", err
	}
	flag := c.config.ImageArg
	switch {
	case flag == "" || flag == imageMention:
		for i, path := range paths {
			if flag == imageMention && strings.ContainsAny(path, " ,;!?()[]{}'") {
				path = `"` + path + `"`
			}
			paths[i] = flag + path
		}
		if prompt.Text == "" {
			return strings.Join(paths, "\n"), nil
		}
		return prompt.Text + "\n\n" + strings.Join(paths, "\n"), nil
	case c.config.ImageMode == backends.ImageList:
		c.flags = append(c.flags, flag, strings.Join(paths, ","))
	default:
		for _, path := range paths {
			c.flags = append(c.flags, flag, path)
		}
	}
	return prompt.Text, nil
}

func (c *command) writeImages(images []turn.Image) (paths []string, err error) {
	name := backends.LeftoverPrefix + rand.Text()
	c.imageDir = filepath.Join(c.launch.Dir, name)
	if c.config.ImagePathScope == backends.ImageWorkspace {
		c.imageDir = filepath.Join(c.launch.Setup.Workspace, name)
		// The link lets the next worker find and remove the folder, should this one be killed.
		err = os.Symlink(c.imageDir, filepath.Join(c.launch.Dir, backends.LeftoverLink))
	}
	if err == nil {
		err = os.Mkdir(c.imageDir, 0o700)
	}
	if err != nil {
		return nil, diskFailure(err)
	}
	for i, image := range images {
		extension, known := imageFileTypes[image.MimeType]
		if !known {
			return nil, backends.Reported(turn.ClassInvalid,
				"image %d has the type %.60q; send PNG, JPEG, GIF, WebP or HEIC", i+1, image.MimeType)
		}
		path, err := writePrivate(c.imageDir, fmt.Sprintf("image-%d.%s", i+1, extension), image.Data)
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}
