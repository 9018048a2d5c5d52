package invite

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Listener is where a server listens. Host may be a name, or an address such as 0.0.0.0.
type Listener struct {
	Host string `json:"host"`
	Port int    `json:"port"`
	// Loopback says that only this host can connect.
	Loopback bool `json:"-"`
}

// FindListener asks the server at a local address where it listens. The settings of the process that asks may differ
// from the server's.
func FindListener(local string) (listener Listener, err error) {
	conn, err := net.DialTimeout("tcp", local, handshakeWait)
	if err != nil {
		return listener, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(handshakeWait)); err != nil {
		return listener, err
	}
	greeting, err := readGreeting(conn)
	if err != nil {
		return listener, err
	}
	if err := json.Unmarshal([]byte(strings.TrimPrefix(string(greeting), "INFO")), &listener); err != nil {
		return listener, fmt.Errorf("read the server's greeting: %w", err)
	}
	reached, isTCP := conn.RemoteAddr().(*net.TCPAddr)
	listener.Loopback = isTCP && reached.IP.IsLoopback() && !listener.isEverywhere()
	return listener, nil
}

func (l Listener) isEverywhere() bool { return net.ParseIP(l.Host).IsUnspecified() }

// Hosts returns the names or addresses by which other hosts may reach the listener, the likeliest first. That is
// the system's order of interfaces, in which the hardware comes before the bridges and tunnels that are added later.
func (l Listener) Hosts() ([]string, error) {
	if !l.isEverywhere() {
		return []string{l.Host}, nil
	}
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var ipv4, ipv6 []string
	for _, device := range interfaces {
		addresses, err := device.Addrs()
		if err != nil || device.Flags&net.FlagRunning == 0 {
			continue
		}
		for _, address := range addresses {
			prefix, err := netip.ParsePrefix(address.String())
			ip := prefix.Addr()
			switch {
			case err != nil, !ip.IsGlobalUnicast():
			case ip.Is4():
				ipv4 = append(ipv4, ip.String())
			default:
				ipv6 = append(ipv6, ip.String())
			}
		}
	}
	hosts := slices.Concat(ipv4, ipv6)
	if len(hosts) == 0 {
		return nil, errors.New("this host has no address but loopback")
	}
	return hosts, nil
}
