package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// describeParts returns, as pairs of a label and a value, what a message has besides its text.
func describeParts(message turn.Message) (parts [][]string) {
	for index, file := range message.Files {
		parts = append(parts, []string{fmt.Sprint("File ", index+1), file.Name + ", " + count(len(file.Data), "byte")})
	}
	for _, result := range message.ToolResults {
		label := "Result of "
		if result.IsError {
			label = "Error of "
		}
		parts = append(parts, []string{label + result.ID, result.Content})
	}
	for _, call := range message.ToolCalls {
		parts = append(parts, []string{"Call " + call.ID, call.Name + " " + string(call.Arguments)})
	}
	return parts
}

// describeOptions returns, as pairs of a label and a value, what shaped a turn's answer.
func describeOptions(t turn.Turn, request turn.Request) [][]string {
	var tools, stops []string
	for _, tool := range request.Tools {
		tools = append(tools, tool.Name)
	}
	for _, text := range request.Stop {
		stops = append(stops, strconv.Quote(text))
	}
	rows := [][]string{
		{"Fork of", string(request.Fork)}, {"Tools", strings.Join(tools, ", ")}, {"Schema", string(request.Schema)},
		{"Stop texts", strings.Join(stops, ", ")}, {"Ignored", joinOptions(t.Ignored)},
	}
	if request.MaxTokens > 0 {
		rows = append(rows, []string{"Max tokens", strconv.Itoa(request.MaxTokens)})
	}
	if t.StopReason != turn.StopEnd {
		rows = append(rows, []string{"Stop reason", string(t.StopReason)})
	}
	return slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
}

// answerOf returns what the model said in a turn, as a message.
func answerOf(t turn.Turn) turn.Message {
	return turn.Message{Role: turn.Assistant, Content: t.Text, ToolCalls: t.ToolCalls}
}

func joinOptions(options []turn.Option) string {
	names := make([]string, len(options))
	for index, option := range options {
		names[index] = string(option)
	}
	return strings.Join(names, ", ")
}
