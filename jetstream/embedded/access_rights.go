package embedded

import (
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

// workerRights returns what an invited worker may do: read turns and append to them. It cannot call the API, issue
// tickets, or create, change or purge a stream. A test keeps these equal to the worker's in deploy/nats.conf.
func workerRights(namespace string) *server.Permissions {
	allow := func(subjects ...string) *server.SubjectPermission {
		for i, subject := range subjects {
			subjects[i] = strings.ReplaceAll(subject, "{ns}", namespace)
		}
		return &server.SubjectPermission{Allow: subjects}
	}
	return &server.Permissions{
		Publish: allow(
			"{ns}.turn.>", "{ns}.object.>", "{ns}.live.>", "{ns}.beat.*", "{ns}.work.*", "$KV.{ns}_preludes.>",
			"$JS.API.STREAM.INFO.{ns}_lanes", "$JS.API.CONSUMER.LIST.{ns}_lanes",
			"$JS.API.CONSUMER.MSG.NEXT.{ns}_lanes.*", "$JS.ACK.>",
			"$JS.API.STREAM.MSG.GET.*", "$JS.API.DIRECT.GET.*",
		),
		Subscribe: allow("{ns}.inbox.>", "{ns}.work.*", "{ns}.notice", "{ns}.heard.*"),
		Response: &server.ResponsePermission{
			MaxMsgs: server.DEFAULT_ALLOW_RESPONSE_MAX_MSGS, Expires: server.DEFAULT_ALLOW_RESPONSE_EXPIRATION,
		},
	}
}
