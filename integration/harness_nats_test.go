package integration

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
)

// The tests pick their ports from below the range that the system hands out by itself. A port therefore stays free
// while its server is down.
const firstPort, portCount = 12_000, 18_000

var portsTaken atomic.Int64

func freeAddress() string {
	for {
		port := firstPort + (int64(os.Getpid())*400+portsTaken.Add(1))%portCount
		address := "127.0.0.1:" + strconv.FormatInt(port, 10)
		listener, err := net.Listen("tcp", address)
		if err == nil && listener.Close() == nil {
			return address
		}
	}
}

// natsNode is a stock nats-server in a process of its own.
type natsNode struct {
	*process
	world         *world
	name, address string
	// monitor is the address of the node's HTTP endpoints.
	monitor string
}

// natsNode writes a node's config, with more settings, and starts it.
func (w *world) natsNode(name, address, more string) *natsNode {
	w.t.Helper()
	node := &natsNode{world: w, name: name, address: address, monitor: freeAddress()}
	settings := fmt.Sprintf(
		"server_name: %s\nlisten: %q\nhttp: %q\njetstream { store_dir: %q, sync_interval: always }\n%s\n",
		name, address, node.monitor, w.path(name), more)
	check.Must(w.t, os.WriteFile(w.path(name+".conf"), []byte(settings), 0o600))
	node.start()
	return node
}

// start starts the node, or starts it again on the same store and port.
func (n *natsNode) start() {
	w := n.world
	w.t.Helper()
	cmd := exec.Command(program(w.t, "nats-server"), "-c", w.path(n.name+".conf"))
	cmd.Env = []string{}
	n.process = w.launch(n.name, cmd)
	check.Eventually(w.t, n.name+" to listen", func() bool {
		return strings.Contains(n.stderr.String(), "Server is ready")
	})
}

// healthy reports whether the node says that it has caught up with the cluster in every stream and consumer.
func (n *natsNode) healthy(ctx context.Context) bool {
	request := check.Value(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.monitor+"/healthz", nil))
	response, err := http.DefaultClient.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func (w *world) useNATS(addresses ...string) {
	w.natsURL = "nats://" + strings.Join(addresses, ",nats://")
	w.setEnv("TURNPIKE_NATS_URL="+w.natsURL, "TURNPIKE_NATS_TOKEN="+testfleet.NATSToken)
}

var tokenSetting = fmt.Sprintf("authorization { token: %q, timeout: 30 }", testfleet.NATSToken)

// external starts one NATS server, which the world's later processes use.
func (w *world) external() *natsNode {
	w.t.Helper()
	node := w.natsNode("nats", freeAddress(), tokenSetting)
	w.useNATS(node.address)
	return node
}

// cluster starts three NATS nodes, which the world's later processes use.
func (w *world) cluster() []*natsNode {
	w.t.Helper()
	routes := []string{freeAddress(), freeAddress(), freeAddress()}
	var nodes []*natsNode
	var addresses []string
	for index, route := range routes {
		// Clients must keep to the addresses that they were given, which may be a proxy's.
		more := fmt.Sprintf("%s\ncluster { name: test, listen: %q, no_advertise: true, routes: [\"nats://%s\"] }",
			tokenSetting, route, strings.Join(routes, `", "nats://`))
		nodes = append(nodes, w.natsNode("nats-"+strconv.Itoa(index), freeAddress(), more))
		addresses = append(addresses, nodes[index].address)
	}
	w.useNATS(addresses...)
	return nodes
}
