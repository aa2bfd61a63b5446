/* The asyncio tasks of CPython 3.14+, which keeps a list of them for each thread. */
#pragma once

#include "dump/dump.h"

/* Appends the thread's tasks. Warns if it cannot list them all. Fails only with -ENOMEM. */
int tasks_add(struct dump *dump, const struct dump_thread *thread, uint64_t deadline_ns);
