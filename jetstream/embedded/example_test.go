package embedded_test

import (
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/jetstream/embedded"
)

// Start a server on a free port, and talk to it from the same process without a socket.
func ExampleStart() {
	folder, err := os.MkdirTemp("", "store")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(folder)

	server, err := embedded.Start(embedded.Options{
		Addr: "127.0.0.1:0", StoreDir: folder, Access: embedded.Access{Token: "secret"},
	})
	if err != nil {
		panic(err)
	}
	defer server.Close()

	conn, err := nats.Connect(server.URL(), server.InProcess()...)
	if err != nil {
		panic(err)
	}
	defer conn.Close()

	fmt.Println("answers:", conn.FlushTimeout(time.Minute) == nil)
	fmt.Println("only this host can connect:", server.Loopback())
	// Output:
	// answers: true
	// only this host can connect: true
}
