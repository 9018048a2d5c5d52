package jetstream

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/retry"
)

// ErrUnsuitable is matched by every error that only a change to the NATS server, the login or the settings can mend.
// Such an error is permanent, and its message ends with the remedy.
var ErrUnsuitable = retry.Permanent("NATS is unsuitable")

type unsuitableError struct{ message string }

func (e unsuitableError) Error() string { return e.message }
func (e unsuitableError) Unwrap() error { return ErrUnsuitable }

func unsuitablef(format string, args ...any) error {
	return unsuitableError{fmt.Sprintf(format, args...)}
}

// JetStream's error codes for which the client library has no name.
const (
	codeAccountFull           natsjs.ErrorCode = 10002
	codeNoPeers               natsjs.ErrorCode = 10005
	codeInsufficientResources natsjs.ErrorCode = 10023
	codeTooManyConsumers      natsjs.ErrorCode = 10026
	codeTooManyStreams        natsjs.ErrorCode = 10027
	codeNoMemory              natsjs.ErrorCode = 10028
	codeNoStorage             natsjs.ErrorCode = 10047
	codeInvalidStream         natsjs.ErrorCode = 10052
	codeTooLarge              natsjs.ErrorCode = 10054
	codeHeaderTooLarge        natsjs.ErrorCode = 10097
	codeSubjectsOverlap       natsjs.ErrorCode = 10065
	codeNotClustered          natsjs.ErrorCode = 10074
	codeLaneTooWide           natsjs.ErrorCode = 10121
)

const (
	// raceWait is how long a limit must stay exceeded. Dispatchers that start together may count each other's streams.
	raceWait = time.Second
	// formingWait is how long a cluster or a leaf node may take to find its other servers.
	formingWait = 10 * time.Second

	enableJetStream = "start nats-server with -js or a jetstream block, and if it has accounts, " +
		"give this one `jetstream: enabled`"
	raiseMemory = "Turnpike needs 16 MiB of memory storage for each replica; raise max_memory_store on the server " +
		"(config.jetstream.memoryStore in the Helm chart) and max_mem in the account"
	raiseStorage = "raise max_file_store on the server and max_file in the account"
)

// RefusedConnection returns an ErrUnsuitable if err says that the server and this process disagree about the login or
// about TLS. For any other error, such as that of a server that is down, it returns nil.
func RefusedConnection(err error) error {
	isLogin := errors.Is(err, nats.ErrAuthorization) || errors.Is(err, nats.ErrAuthExpired) ||
		errors.Is(err, nats.ErrAuthRevoked) || errors.Is(err, nats.ErrAccountAuthExpired)
	switch {
	case isLogin:
		return unsuitablef("NATS refused the login, which is wrong, expired or revoked (%v); check the user in "+
			"TURNPIKE_NATS_URL, TURNPIKE_NATS_TOKEN or TURNPIKE_NATS_CREDS, or get a new TURNPIKE_JOIN", err)
	case isTLSMismatch(err):
		return unsuitablef("TLS with NATS failed (%v); check the scheme and host in TURNPIKE_NATS_URL, "+
			"TURNPIKE_NATS_CA, TURNPIKE_NATS_CERT and _KEY, or get a new TURNPIKE_JOIN", err)
	default:
		return nil
	}
}

func isTLSMismatch(err error) bool {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Op == "remote error" // This is how crypto/tls reports the server's alert.
	}
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	_, interrupted := errors.AsType[net.Error](err)
	interrupted = interrupted || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	return unverified || errors.Is(err, nats.ErrSecureConnWanted) || errors.Is(err, nats.ErrTLS) && !interrupted
}

// codeOf returns JetStream's code for an error, or 0.
func codeOf(err error) natsjs.ErrorCode {
	if refusal, ok := errors.AsType[*natsjs.APIError](err); ok {
		return refusal.ErrorCode
	}
	return 0
}

// lacksRoom reports whether a server or a cluster refused a stream for its size.
func lacksRoom(err error) bool {
	switch codeOf(err) {
	case codeNoStorage, codeNoMemory, codeInsufficientResources:
		return true
	case codeNoPeers:
		return strings.Contains(err.Error(), "insufficient storage") && !strings.Contains(err.Error(), "offline")
	default:
		return false
	}
}

// remedy returns what to do about an error of setting up the store, and how long the error must last before that is
// certain. It returns "" for an error that may pass, such as that of an election.
func (s *Store) remedy(err error) (remedy string, wait time.Duration) {
	code := codeOf(err)
	switch {
	case code == natsjs.JSErrCodeJetStreamNotEnabledForAccount:
		return enableJetStream, 0
	case code == natsjs.JSErrCodeJetStreamNotEnabled, errors.Is(err, nats.ErrNoResponders):
		if hasJetStream, _ := s.conn.ConnectedServerJetStream(); hasJetStream || !s.conn.IsConnected() {
			return "", 0
		} else if s.isStandalone() {
			return enableJetStream, raceWait
		}
		return enableJetStream, formingWait // Another server may have it.
	case lacksRoom(err) && errors.Is(err, errMemoryStream), code == codeNoMemory:
		return raiseMemory, raceWait
	case lacksRoom(err) && s.foundBudget.Load() > 0:
		return raiseStorage, formingWait
	case lacksRoom(err), code == codeAccountFull, errors.Is(err, errTooLittleStorage):
		return raiseStorage, raceWait
	case code == codeNotClustered:
		return "this server is not part of a cluster; unset TURNPIKE_REPLICAS", 0
	case code == codeNoPeers && !strings.Contains(err.Error(), "offline"):
		return "the cluster has fewer JetStream nodes than replicas; start the other nodes, " +
			"or lower TURNPIKE_REPLICAS", formingWait
	case code == codeTooManyStreams:
		return fmt.Sprintf("Turnpike needs %d streams; raise max_streams in the account", len(streamShares)+1), raceWait
	case code == codeTooManyConsumers:
		return "each lane and each dispatcher needs a consumer; raise max_consumers in the account", raceWait
	case code == codeLaneTooWide:
		return "raise max_ack_pending on the server and in the account, or lower maxConcurrent", 0
	case code == codeSubjectsOverlap, code == codeInvalidStream:
		return "a stream that is not Turnpike's may be in the way; choose another TURNPIKE_NAMESPACE", formingWait
	default:
		return "", 0
	}
}

// Diagnose takes the outcome of each try at setting up. It returns an ErrUnsuitable once it is certain that more tries
// would not help, and otherwise err. Only one goroutine may call it.
func (s *Store) Diagnose(err error) error {
	remedy, wait := s.remedy(err)
	if remedy != s.suspected.remedy {
		s.suspected = suspicion{remedy: remedy, since: time.Now()}
	}
	if remedy == "" || time.Since(s.suspected.since) < wait {
		return err
	}
	return unsuitablef("NATS is unsuitable: %v; %s", err, remedy)
}

// suspicion is the remedy that the latest tries at setting up all point to.
type suspicion struct {
	remedy string
	since  time.Time
}
