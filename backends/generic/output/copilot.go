package output

// copilotCuts finds the answers that the model's output limit has cut, since Copilot prints no stop reason. It asks
// for the rest of such an answer in another step, and prints an assistant.message only in the last.
type copilotCuts struct {
	// streaming says that pieces of a message have come, and its assistant.message has not.
	streaming bool
	// continued counts the steps of this message that were cut.
	continued int
}

// mostContinuations is how often Copilot asks for the rest. The step after that looks the same whether or not it was
// cut too, so it counts as cut.
const mostContinuations = 2

// repeatsLastPart reports whether a record of this type holds only the end of a message that was streamed in steps.
func (c *copilotCuts) repeatsLastPart(kind string) bool {
	return kind == "assistant.message" && c.continued > 0 && c.streaming
}

// isCutAt follows the records, and reports whether one of this type ends a step that was cut.
func (c *copilotCuts) isCutAt(kind string) (cut bool) {
	switch kind {
	case "assistant.message_delta":
		c.streaming = true
	case "assistant.message":
		cut = c.continued >= mostContinuations
		*c = copilotCuts{}
	case "assistant.turn_end":
		if cut, c.streaming = c.streaming, false; cut {
			c.continued++
		}
	}
	return cut
}
