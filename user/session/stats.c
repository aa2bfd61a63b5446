#include "session/stats.h"

#include <string.h>

#define AS_NAME(id, name) name,
#define LOSS_PREFIX "lost_"

const char *stat_name(size_t index)
{
    static const char *const names[STAT_COUNT] = {WALK_RESULTS(AS_NAME) OTHER_COUNTERS(AS_NAME)
                                                      USER_COUNTERS(AS_NAME)};

    return names[index];
}

const char *stat_loss_reason(size_t index)
{
    const char *name = stat_name(index);

    return strncmp(name, LOSS_PREFIX, strlen(LOSS_PREFIX)) == 0 ? name + strlen(LOSS_PREFIX) : NULL;
}

uint64_t stats_lost(const struct stats *stats)
{
    uint64_t lost = 0;

    for (size_t i = 0; i < STAT_COUNT; i++)
        lost += stat_loss_reason(i) ? stats->values[i] : 0;
    return lost;
}
