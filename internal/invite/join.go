// Package invite lets a worker on another host join an embedded server. The server's host keeps an Invitation and a
// certificate in its data folder. The worker gets a Join, as the value of TURNPIKE_JOIN.
package invite

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"strconv"
	"strings"

	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// Variable is the setting that holds a Join.
const Variable = "TURNPIKE_JOIN"

// formatMark starts an encoded Join, and gives the version of its format.
const formatMark = "tp1_"

// Pin is the hash of the one certificate that a worker accepts.
type Pin [sha256.Size]byte

// Join is all that a worker needs to join: where the server is, how to recognize it, and how to log in.
type Join struct {
	// Address is host:port.
	Address   string
	Namespace string
	Pin       Pin
	// ID and Secret are the invitation's.
	ID, Secret string
}

// String leaves the secret out, so that printing a Join does no harm.
func (j Join) String() string { return "invitation " + j.ID + " to " + j.Address }

// Encode returns the value for TURNPIKE_JOIN. It has only letters, digits, _ and -, so it never needs quotes.
func (j Join) Encode() string {
	body := append(j.Pin[:], strings.Join([]string{j.Address, j.Namespace, j.ID, j.Secret}, " ")...)
	body = binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body))
	return formatMark + base64.RawURLEncoding.EncodeToString(body)
}

var (
	// strayPattern matches what copying and saving add: white space, invisible marks such as a BOM, and quotes.
	strayPattern = lazyregexp.New("[\\s\\pZ\\p{Cf}\\p{Pi}\\p{Pf}\"'`]")
	// assignmentPattern matches the start of a whole line that was taken for the value.
	assignmentPattern = lazyregexp.New(`^((export)?` + Variable + `=)+`)
)

// Parse reads the value of TURNPIKE_JOIN. Its error never quotes the value, which is a secret.
func Parse(value string) (Join, error) {
	const advice = "copy the whole line that `turnpike invite` printed, or make a new one"
	value = assignmentPattern().ReplaceAllString(strayPattern().ReplaceAllString(value, ""), "")
	encoded, marked := strings.CutPrefix(value, formatMark)
	if !marked {
		return Join{}, fmt.Errorf("%s is not an invitation, which starts with %s; %s", Variable, formatMark, advice)
	}
	damaged := fmt.Errorf("%s is cut short or damaged; %s", Variable, advice)
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || len(decoded) < len(Pin{})+crc32.Size {
		return Join{}, damaged
	}
	body, checksum := decoded[:len(decoded)-crc32.Size], decoded[len(decoded)-crc32.Size:]
	fields := strings.Split(string(body[len(Pin{}):]), " ")
	intact := binary.BigEndian.Uint32(checksum) == crc32.ChecksumIEEE(body)
	if !intact || len(fields) != 4 || CheckAddress(fields[0]) != nil {
		return Join{}, damaged
	}
	return Join{Pin: Pin(body), Address: fields[0], Namespace: fields[1], ID: fields[2], Secret: fields[3]}, nil
}

var hostNamePattern = lazyregexp.New(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}$`)

// CheckAddress refuses an address that a worker could not dial. Its error is worded to follow the address.
func CheckAddress(address string) error {
	host, portText, splitErr := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	ip := net.ParseIP(host)
	switch {
	case splitErr != nil, portErr != nil, port == 0, ip == nil && !hostNamePattern().MatchString(host):
		return errors.New("is not HOST:PORT")
	case ip.IsUnspecified():
		return errors.New("names no host")
	default:
		return nil
	}
}
