package dispatcher

import "github.com/turnpike/turnpike/turn"

// Ready returns why the dispatcher cannot serve now, or nil.
func (s *Service) Ready() error {
	if !s.options.Conn.IsConnected() {
		return turn.Refuse(turn.CodeUnavailable, "NATS is unreachable; the dispatcher will reconnect by itself")
	}
	return nil
}
