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
	"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif", "image/webp": "webp", "image/heic": "heic", "image/heif": "heif",
}

// addImages writes the prompt's images to a private folder and names them in flags, or else in the text that it returns.
func (r *cliRun) addImages(prompt backends.Prompt) (text string, err error) {
	if len(prompt.Images) == 0 {
		return prompt.Text, nil
	}
	paths, err := r.writeImages(prompt.Images)
	if err != nil {
		return "", err
	}
	switch flag := r.config.ImageArg; {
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
	case r.config.ImageMode == backends.ImageList:
		r.flags = append(r.flags, flag, strings.Join(paths, ","))
	default:
		for _, path := range paths {
			r.flags = append(r.flags, flag, path)
		}
	}
	return prompt.Text, nil
}

func (r *cliRun) writeImages(images []turn.Image) (paths []string, err error) {
	name := backends.LeftoverPrefix + rand.Text()
	r.imageDir = filepath.Join(r.launch.Dir, name)
	if r.config.ImagePathScope == backends.ImageWorkspace {
		r.imageDir = filepath.Join(r.launch.Setup.Workspace, name)
		err = os.Symlink(r.imageDir, filepath.Join(r.launch.Dir, backends.LeftoverLink))
	}
	if err == nil {
		err = os.Mkdir(r.imageDir, 0o700)
	}
	if err != nil {
		return nil, diskFailure(err)
	}
	for i, image := range images {
		extension, known := imageFileTypes[image.MimeType]
		if !known {
			return nil, backends.Reported(turn.ClassInvalid, "image %d has the type %.60q; send PNG, JPEG, GIF, WebP or HEIC", i+1, image.MimeType)
		}
		path, err := writePrivate(r.imageDir, fmt.Sprintf("image-%d.%s", i+1, extension), image.Data)
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}
