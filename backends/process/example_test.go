package process_test

import (
	"context"
	"fmt"
	"log"

	"github.com/turnpike/turnpike/backends/process"
)

// A driver talks to its CLI through a Child. In a worker, the guard to start it with is backends.Host.Guard.
func Example() {
	guard, err := process.StartGuard()
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	child, err := guard.Start(process.Spec{
		Path:  "sh",
		Args:  []string{"-c", `read name; echo "hello, $name"; exit 3`},
		Stdin: true,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer child.Stop()

	ctx := context.Background()
	if err := child.Write(ctx, []byte("Ann\n")); err != nil {
		log.Fatal(err)
	}
	line, err := child.ReadLine(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(string(line))
	fmt.Println(child.Exit())
	// Output:
	// hello, Ann
	// exit status 3
}
