package jetstream

import natsjs "github.com/nats-io/nats.go/jetstream"

const (
	// recordOverhead is what the server adds to a stream's largest message to estimate its largest record.
	recordOverhead = 290
	// These two limits are far beyond any use, and their product is 1<<64.
	largestRecord = 1 << 24
	mostRecords   = 1 << 40
)

// withSmallBlocks makes the server keep a stream in files of 32 kB, called blocks, instead of 8 MiB. To overwrite one
// record it writes the whole block again, and takes no other write to the stream meanwhile.
//
// NATS has no setting for this. It picks the block size from the product of a stream's limits on messages, in 64 bits,
// and the limits here make that product wrap to 0. A server that reckons otherwise, or a stream with a limit on bytes,
// keeps large blocks. A forget then erases just as much, only more slowly.
func withSmallBlocks(config natsjs.StreamConfig) natsjs.StreamConfig {
	config.MaxMsgSize = largestRecord - recordOverhead
	config.MaxMsgs = mostRecords
	return config
}
