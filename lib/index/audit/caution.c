#include "index/audit/caution.h"

enum { MOST_RELAPSES = 5 };

/* High stakes soon find a gross shortfall, and low ones find one that is made of rare misses. */
static const double stakes[CAUTION_STAKES] = {1.0 / 2, 1.0 / 8, 1.0 / 32, 1.0 / 128};

/* Within the tolerance, false alarms are on average at least this many queries apart, whatever the distribution. */
static const double queries_per_false_alarm = 1e6;

/* A needless fall is put right by the other test, so it takes less evidence. */
static const double odds_of_surplus = 100;

/* A quarter more misses than were allowed, up to 0.025 of the answers, is no shortfall. */
static bool shows_shortfall(caution *self, double allowed, double missed) {
    double tolerated = allowed + MIN(allowed / 4, 0.025);
    double most = 0;
    for (int i = 0; i < CAUTION_STAKES; i++) {
        self->shortfall[i] = fmax(self->shortfall[i] + log1p(stakes[i] * (missed / tolerated - 1)), 0);
        most = MAX(most, self->shortfall[i]);
    }
    return most >= log(CAUTION_STAKES * queries_per_false_alarm);
}

/* A fall about doubles the misses, so a surplus is fewer than half of those allowed. */
static bool shows_surplus(caution *self, double allowed, double missed) {
    const double stake = 0.9;
    double half = allowed / 2;
    self->surplus = fmax(self->surplus + log1p(stake * (half - missed) / (1 - half)), 0);
    return self->surplus >= log(odds_of_surplus) * (1 << self->relapses);
}

/* The evidence was about the old level, so a move forgets it. */
static void rise(caution *self) {
    int relapses = MIN(self->relapses + self->fell_last, MOST_RELAPSES);
    *self = (caution){.level = MIN(self->level + 1, CAUTION_EXACT), .relapses = relapses};
}

static void fall(caution *self) {
    int relapses = MAX(self->relapses - self->fell_last, 0);
    *self = (caution){.level = self->level - 1, .relapses = relapses, .fell_last = true};
}

void caution_observe(caution *self, double asked, double found) {
    assert(asked > 0 && asked < 1 && found >= 0 && found <= 1);
    if (shows_shortfall(self, 1 - asked, 1 - found))
        rise(self);
    else if (self->level > 0 && shows_surplus(self, 1 - asked, 1 - found))
        fall(self);
}
