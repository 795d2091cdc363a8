#include "base/progress.h"

#include <stdbool.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"

enum { BAR_WIDTH = 30, LINE_WIDTH = 50 };

static const double PAUSE_SECONDS = 0.1;

static double next_time;
static bool shown;

void progress_show(const char *activity, uint64_t done, uint64_t total) {
    static const char bar[BAR_WIDTH + 1] = "##############################";
    double now = seconds_now();
    if (now < next_time) return;
    bool first = next_time == 0;
    next_time = now + PAUSE_SECONDS;
    if (first || !isatty(STDERR_FILENO)) return;
    shown = true;
    done = total > 0 ? MIN(done, total) : done;
    if (total > 0)
        fprintf(stderr, "\r%-8s [%-*.*s] %3d%%", activity, BAR_WIDTH, (int)(done * BAR_WIDTH / total), bar,
                (int)(done * 100 / total));
    else
        fprintf(stderr, "\r%-8s %.1f MB", activity, (double)done / 1e6);
}

void progress_clear(void) {
    if (shown) fprintf(stderr, "\r%*s\r", LINE_WIDTH, "");
    shown = false;
}
