// A CLI that streams the time, 20 deltas a second: clock GATE COUNT. It starts when the file GATE is unlocked.
// It is in C because a thousand Go runtimes waking that often would need more cores than Turnpike does.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/time.h>
#include <unistd.h>

#define DELTA(text) "{\"type\":\"stream_event\",\"event\":{\"type\":\"content_block_delta\",\"index\":0,\"delta\":{\"type\":\"text_delta\",\"text\":\"" text "\"}}}\n"

int main(int argc, char **argv) {
	if (argc < 3) return 2;
	setvbuf(stdout, NULL, _IOLBF, 0);
	printf(DELTA("ready"));
	if (flock(open(argv[1], O_RDONLY), LOCK_SH) != 0) return 1;
	// Real streams do not tick in step.
	usleep(getpid() * 7919L % 1000000);
	for (int left = atoi(argv[2]); left > 0; left--) {
		struct timeval now;
		gettimeofday(&now, NULL);
		printf(DELTA(" @%lld"), now.tv_sec * 1000000LL + now.tv_usec);
		usleep(50000);
	}
	printf("{\"type\":\"result\",\"subtype\":\"success\",\"result\":\"done\"}\n");
	return 0;
}
