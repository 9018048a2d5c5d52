package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/datadir"
	"github.com/turnpike/turnpike/internal/invite"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/turn"
)

// loginWait is how long the service may take to answer the login that tries a new invitation.
const loginWait = 10 * time.Second

type invitationCommands struct {
	Invite inviteCommand `cmd:"" help:"Print the line with which a worker on another host joins."`
}

type inviteCommand struct {
	Address string `help:"Where the worker reaches this host's NATS port." placeholder:"HOST:PORT" xor:"address"`
	Name    string `help:"A note of whom the invitation is for." xor:"name"`
	List    bool   `help:"List the invitations." xor:"address,name"`
	// Revoke is a pointer so that an empty id, as from an unset shell variable, does not make an invitation instead.
	Revoke *string `help:"End an invitation, and cut its workers off." placeholder:"ID" xor:"address,name"`
}

func (c inviteCommand) Run(in *invocation) error {
	settings, err := app.LoadSettings()
	switch {
	case err != nil:
		return err
	case in.Account != "" && in.Account != turn.Operator:
		return program.Usagef("invitations are the operator's; leave out --account")
	case settings.Join != nil:
		return program.Usagef("%s is set, as on a worker's host; run this without it, on the host of `turnpike serve`",
			invite.Variable)
	case settings.NATSURL != "":
		return program.Usagef("invitations are for the embedded NATS server, but TURNPIKE_NATS_URL names an external " +
			"one; give the worker that URL with a worker's login, such as the one in deploy/nats.conf")
	case c.List:
		return listInvitations(in, settings.Invitations())
	case c.Revoke != nil:
		return revokeInvitation(in, settings.Invitations(), *c.Revoke)
	default:
		return c.add(in, settings)
	}
}

func (c inviteCommand) add(in *invocation, settings settings.Settings) error {
	if err := invite.CheckAddress(c.Address); err != nil && c.Address != "" {
		return program.Usagef("--address %q %w; give this host as the worker reaches it, such as 10.0.0.5:4222",
			c.Address, err)
	}
	local, err := findService(in, settings)
	if err != nil {
		return err
	}
	address, err := c.chooseAddress(in, local)
	if err != nil {
		return err
	}
	book := settings.Invitations()
	invitation, join, err := book.Add(c.Name, address)
	if err != nil {
		return err
	}
	if err := tryJoin(join, local); err != nil {
		return errors.Join(err, book.Revoke(join.ID))
	}
	if in.JSON {
		in.printJSON(struct {
			invite.Invitation
			Join string `json:"join"`
		}{invitation, join.Encode()})
	} else {
		in.printf("%s=%s", invite.Variable, join.Encode())
	}
	if in.broken() {
		// No one has the secret, so the invitation would only clutter the list.
		return book.Revoke(join.ID)
	}
	in.sayf("With this line in its environment, `worker` joins %s. It is a secret, and is shown only once.", address)
	in.sayf("To end it: turnpike invite --revoke %s", join.ID)
	return nil
}

// findService returns the address at which this host reaches the service that owns the data folder.
func findService(in *invocation, settings settings.Settings) (string, error) {
	folder := datadir.Folder(settings.DataDir)
	notRunning := program.Usagef("no service runs on %s; start `turnpike serve` with TURNPIKE_NATS_ADDR=0.0.0.0:4222, "+
		"or set TURNPIKE_DATA_DIR to the folder of one that runs", folder)
	if !folder.HasStore() {
		return "", notRunning
	}
	// The service could not read the files that another user creates, not even those of root.
	var store syscall.Stat_t
	if syscall.Stat(folder.StoreDir(), &store) == nil && int(store.Uid) != os.Geteuid() {
		return "", program.Usagef("%s belongs to another user; run this as the service's user", folder)
	}
	presence, err := folder.Enter(in.interruptible())
	if err != nil {
		return "", err
	}
	defer presence.Release()
	if presence.IsOwner() || presence.PrivateURL() != "" {
		return "", notRunning
	}
	return settings.EmbeddedAddress()
}

// chooseAddress returns where the worker is to connect.
func (c inviteCommand) chooseAddress(in *invocation, local string) (string, error) {
	listener, err := invite.FindListener(local)
	if err != nil {
		return "", fmt.Errorf("the service does not answer (%w); check that it is not stopped", err)
	}
	port := strconv.Itoa(listener.Port)
	// A loopback address is taken as meant: the worker runs on this host, or comes through a tunnel.
	host, _, _ := net.SplitHostPort(c.Address)
	if listener.Loopback && !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback() {
		return "", program.Usagef("the service listens only on loopback (%s), which no other host can reach; "+
			"restart it with TURNPIKE_NATS_ADDR=0.0.0.0:%s", local, port)
	}
	if c.Address != "" {
		return c.Address, nil
	}
	hosts, err := listener.Hosts()
	if err != nil {
		return "", program.Usagef("find this host's address: %w; give --address HOST:%s", err, port)
	}
	if len(hosts) > 1 {
		in.sayf("This host also has %s; choose one with --address HOST:%s.", strings.Join(hosts[1:], ", "), port)
	}
	return net.JoinHostPort(hosts[0], port), nil
}

// tryJoin logs in to the service from this host, so that a line which cannot work is never printed.
func tryJoin(join invite.Join, local string) error {
	join.Address = local
	conn, err := nats.Connect(join.URL(), append(join.Options(), nats.Timeout(loginWait))...)
	switch {
	case errors.Is(err, invite.ErrRevoked):
		return program.Usagef("the service does not use the namespace %q; set TURNPIKE_NAMESPACE as it is set there",
			join.Namespace)
	case err != nil:
		return fmt.Errorf("try the invitation: %w; if the service is older than this command, restart it", err)
	}
	conn.Close()
	return nil
}

func listInvitations(in *invocation, book invite.Book) error {
	invitations, err := book.List()
	rows := [][]string{{"ID", "CREATED", "ADDRESS", "NAME"}}
	for _, invitation := range invitations {
		if in.JSON {
			in.printJSON(invitation)
		} else {
			rows = append(rows,
				[]string{invitation.ID, clock(invitation.CreatedAt), invitation.Address, cmp.Or(invitation.Name, "-")})
		}
	}
	if len(rows) > 1 {
		in.printTable(rows)
	} else if len(invitations) == 0 && err == nil {
		in.sayf("There are no invitations in %s.", book.Folder)
	}
	return err
}

func revokeInvitation(in *invocation, book invite.Book, id string) error {
	id = strings.ToLower(strings.TrimSpace(id))
	err := book.Revoke(id)
	switch {
	case errors.Is(err, invite.ErrUnknown):
		// The argument is not quoted, since it may be a join line given by mistake.
		return program.Usagef("%s has no invitation with that id; see `turnpike invite --list`", book.Folder)
	case err != nil:
		return err
	case in.JSON:
		in.printJSON(struct {
			Revoked string `json:"revoked"`
		}{id})
	default:
		in.printf("Revoked %s. Its workers are cut off, and their turns go to others.", id)
	}
	return nil
}
