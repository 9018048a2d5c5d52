package signals

import (
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestASignalThatArrivesTwiceCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		received := make(chan os.Signal, 1)
		ctx, abort, stop := stages(received)
		defer stop()
		received <- syscall.SIGTERM
		<-ctx.Done()
		time.Sleep(EchoWindow / 2)
		received <- syscall.SIGTERM
		time.Sleep(EchoWindow)
		select {
		case <-abort:
			t.Fatal("the echo cut the drain short")
		default:
		}
		received <- os.Interrupt
		<-abort
		time.Sleep(2 * EchoWindow)
	})
}
