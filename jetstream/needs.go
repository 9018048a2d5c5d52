package jetstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/turn"
)

// Role is what a process does with NATS, and so decides what it needs of the server and of its login.
type Role string

// A caller only uses the dispatchers' API.
const (
	RoleCaller     Role = "caller"
	RoleWorker     Role = "worker"
	RoleDispatcher Role = "dispatcher"
)

const (
	// NATS 2.11 brought batched direct reads and paused consumers.
	oldestMajor, oldestMinor = 2, 11
	// leastPayload holds a piece of a transfer in base64, with its envelope.
	leastPayload = turn.PieceBytes * 3 / 2
	// probeName stands for any id in the subjects with which permissions are tried.
	probeName = "probe"
)

// CheckServer returns an ErrUnsuitable if the server or the login lacks something that the role needs. Its other
// errors go to Diagnose. It stores nothing.
func (s *Store) CheckServer(ctx context.Context, role Role) error {
	if err := s.CheckConnection(); err != nil || s.conn.Opts.InProcessServer != nil {
		return err
	}
	version, payload := s.conn.ConnectedServerVersion(), s.conn.MaxPayload()
	if isTooOld(version) {
		return unsuitablef("NATS is unsuitable: the server is version %s, and Turnpike needs %d.%d or later; "+
			"install a newer nats-server", version, oldestMajor, oldestMinor)
	}
	if payload < leastPayload {
		return unsuitablef("NATS is unsuitable: its max_payload is %d bytes, and Turnpike needs %d; "+
			"set max_payload to 1MB on the server and in the account", payload, leastPayload)
	}
	if role == RoleCaller {
		return nil
	}
	denied, err := s.denied(s.permissions(role)...)
	if err != nil {
		return err
	} else if len(denied) > 0 {
		return lacking(denied...)
	}
	if _, err := s.info(ctx, laneArea); err != nil && !errors.Is(err, natsjs.ErrStreamNotFound) {
		return fmt.Errorf("JetStream does not answer: %w", err)
	}
	return nil
}

// isTooOld gives a version that it cannot read the benefit of the doubt.
func isTooOld(version string) bool {
	var major, minor int
	_, err := fmt.Sscanf(version, "%d.%d", &major, &minor)
	return err == nil && slices.Compare([]int{major, minor}, []int{oldestMajor, oldestMinor}) < 0
}

// LoginRole returns the role that the login seems to be meant for, going by a few of its permissions.
func (s *Store) LoginRole() (Role, error) {
	for _, role := range []Role{RoleDispatcher, RoleWorker} {
		signs := []permission{s.mayWrite(turnArea, "probe.probe.probe"), s.mayWrite(heartbeatArea, probeName)}
		if role == RoleDispatcher {
			signs = []permission{s.mayWrite(laneArea, "probe.0"), s.mayWrite(indexArea, "finished")}
		}
		denied, err := s.denied(signs...)
		if err != nil || len(denied) < len(signs) {
			return role, err
		}
	}
	return RoleCaller, nil
}

// permission is the right to publish or subscribe to a subject, with a harmless way to try it.
type permission struct {
	subject   string
	subscribe bool
	body      string
}

func (s *Store) mayWrite(area area, tail string) permission {
	return permission{subject: s.subject(area, tail)}
}

// permissions returns what a role needs. It leaves out the calls that make streams and lanes, which a dispatcher tries
// anyway when it starts.
func (s *Store) permissions(role Role) []permission {
	const conversation, id = "probe.probe", "probe.probe.probe"
	call := func(name string, area area, body string) permission {
		return permission{subject: jetStreamAPIPrefix + name + "." + s.stream(area), body: body}
	}
	needed := []permission{
		{subject: s.conn.NewInbox(), subscribe: true}, {subject: s.heardSubject("*"), subscribe: true},
		s.mayWrite(turnArea, id), s.mayWrite(objectArea, id), s.mayWrite(deltaArea, id),
		s.mayWrite(heartbeatArea, probeName), {subject: s.workerSubject(probeName)},
		call("STREAM.INFO", laneArea, ""), call("CONSUMER.LIST", laneArea, ""),
		call("STREAM.MSG.GET", turnArea, `{"seq":1}`), call("DIRECT.GET", turnArea, `{"seq":1}`),
	}
	if role == RoleWorker {
		return append(needed,
			permission{subject: s.workerSubject(probeName), subscribe: true},
			permission{subject: s.broadcastSubject(), subscribe: true},
			s.mayWrite(preludeArea, conversation),
			permission{subject: jetStreamAPIPrefix + "CONSUMER.MSG.NEXT." + s.stream(laneArea) + "._probe"},
			permission{subject: receiptPrefix + s.stream(laneArea) + "._probe.1.1.1.1.0"})
	}
	return append(needed,
		permission{subject: turn.Call(probeName).Subject(s.namespace, "*"), subscribe: true},
		permission{subject: s.subject(deltaArea, id), subscribe: true},
		permission{subject: s.broadcastSubject(), body: "{}"}, // This only makes workers read the lanes again.
		s.mayWrite(laneArea, "probe.0"), s.mayWrite(indexArea, "finished"), s.mayWrite(sessionArea, conversation),
		s.mayWrite(transferArea, id), s.mayWrite(hintArea, conversation), s.mayWrite(keyArea, conversation),
		s.mayWrite(countArea, conversation),
		call("STREAM.PURGE", deltaArea, `{"filter":"`+s.subject(deltaArea, id)+`"}`),
		call("STREAM.MSG.DELETE", deltaArea, `{"seq":0}`))
}

// denied tries each permission, and returns those that the login lacks. NATS reports a denial only as an error of the
// connection, which has arrived once a flush returns.
func (s *Store) denied(permissions ...permission) (denied []permission, _ error) {
	for _, wanted := range permissions {
		before := s.conn.LastError()
		if err := errors.Join(s.try(wanted), s.conn.FlushTimeout(requestWait)); err != nil {
			return nil, fmt.Errorf("try the login's permissions: %w", err)
		}
		after := s.conn.LastError()
		isNewDenial := errors.Is(after, nats.ErrPermissionViolation) && !errors.Is(after, before)
		if isNewDenial && strings.Contains(after.Error(), strconv.Quote(wanted.subject)) {
			denied = append(denied, wanted)
		}
	}
	return denied, nil
}

func (s *Store) try(wanted permission) error {
	if wanted.subscribe {
		stop, err := s.subscribe(wanted.subject, func(*nats.Msg) {})
		if err == nil {
			stop()
		}
		return err
	}
	// No stream has this name, so none stores the message.
	header := nats.Header{natsjs.ExpectedStreamHeader: {"no stream"}}
	return s.conn.PublishMsg(&nats.Msg{Subject: wanted.subject, Header: header, Data: []byte(wanted.body)})
}

// lacking returns the error of a login that lacks the permissions.
func lacking(permissions ...permission) error {
	var actions []string
	for _, denied := range permissions {
		verb := "publish"
		if denied.subscribe {
			verb = "subscribe"
		}
		actions = append(actions, verb+" to "+denied.subject)
	}
	return unsuitablef("the NATS login may not %s; use this role's login, "+
		"or give this one the permissions that deploy/nats.conf lists", strings.Join(actions, ", "))
}
