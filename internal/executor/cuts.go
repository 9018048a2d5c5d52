package executor

import (
	"context"
	"slices"

	"github.com/turnpike/turnpike/turn"
)

// cutTurns describes a conversation's latest turns, as far back as each was answered by the attempt's provider and cut
// short. The session was rolled back after each of them. So that asking for a short answer does not make the model
// forget the question, the next prompt has these turns whole, on top of a usual prelude.
type cutTurns struct {
	count, chars int
	// images has the newest of their images that fit beside the request's own, oldest first.
	images []turn.Image
}

func (a *attempt) readCutTurns(ctx context.Context) (cut cutTurns) {
	missed := a.state.Turns - a.session.binding.Turns
	followsCut := a.session.resumes || a.session.reason == turn.ReasonCut
	if missed <= 0 || !followsCut || a.overflowed() {
		return cut
	}
	limits := a.executor.settings.Limits
	imagesFit := true
	for earlier := range a.history.backward(ctx, a.state, a.history.cached(ctx, a.state), missed) {
		if earlier.cutBy != a.entry.Provider || cut.chars+earlier.chars > limits.HistoryBytes {
			break
		}
		if earlier.hasImages && imagesFit {
			images := slices.Concat(a.history.imagesOf(ctx, earlier.id), cut.images)
			all := slices.Concat(images, a.request.Images)
			if imagesFit = len(all) <= limits.Images && imageBytes(all) <= limits.ImageBytes; imagesFit {
				cut.images = images
			}
		}
		cut.count++
		cut.chars += earlier.chars
	}
	return cut
}

func imageBytes(images []turn.Image) (sum int) {
	for _, image := range images {
		sum += len(image.Data)
	}
	return sum
}
