// A CLI that streams the time, 20 deltas a second: clock GATE COUNT. It starts when the file GATE is unlocked.
//
// Thousands of these share the machine with Turnpike, and each wakes with cold caches, so what a delta costs here is
// mostly the pages that it touches. That is why this is C, and why its loop uses neither stdio nor libc's wrappers.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/prctl.h>
#include <sys/syscall.h>
#define CALL(name, ...) syscall(SYS_##name, __VA_ARGS__)
#else
#define CALL(name, ...) name(__VA_ARGS__)
#endif

#define BEFORE_TEXT "{\"type\":\"stream_event\",\"event\":{\"type\":\"content_block_delta\",\"index\":0,\"delta\":{\"type\":\"text_delta\",\"text\":\""
#define AFTER_TEXT "\"}}}\n"
#define PAUSE_MICROS 50000

static inline long long now_micros(void) {
	struct timespec now;
	CALL(clock_gettime, CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

int main(int argc, char **argv) {
	if (argc < 3) return 2;
	setvbuf(stdout, NULL, _IOLBF, 0);
	printf(BEFORE_TEXT "ready" AFTER_TEXT);
	int gate = open(argv[1], O_RDONLY);
	if (flock(gate, LOCK_SH) != 0) return 1;
	close(gate);
#ifdef __linux__
	// The kernel may wake those that are due within 2 ms together, which saves it an interrupt for each.
	prctl(PR_SET_TIMERSLACK, 2000000L);
#endif
	// Real streams do not tick in step.
	usleep(getpid() * 7919L % 1000000);
	char line[] = BEFORE_TEXT " @0000000000000000" AFTER_TEXT;
	long long due = now_micros();
	for (int left = atoi(argv[2]); left > 0; left--) {
		long long now = now_micros(), digits = now;
		for (char *digit = line + sizeof line - sizeof AFTER_TEXT - 1; *digit != '@'; digit--, digits /= 10) {
			*digit = '0' + digits % 10;
		}
		if (CALL(write, STDOUT_FILENO, line, sizeof line - 1) < 0) return 1;
		// A late delta shortens the next pause, so that a busy machine does not lower the rate.
		due += PAUSE_MICROS;
		struct timespec pause = {.tv_nsec = due > now ? (due - now) * 1000 : 0};
		CALL(nanosleep, &pause, NULL);
	}
	printf("{\"type\":\"result\",\"subtype\":\"success\",\"result\":\"done\"}\n");
	return 0;
}
