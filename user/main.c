#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "cli/cli.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"report", report_main},
    {"diff", diff_main},
    {"convert", convert_main},
    {NULL, NULL},
};

int main(int argc, char **argv)
{
    /* A closed pipe is an error to handle, not a reason to die with the profile unwritten. */
    signal(SIGPIPE, SIG_IGN);
    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        puts("pybpfprof " PYBPFPROF_VERSION);
        return 0;
    }
    for (const struct command *command = commands; argc > 1 && command->name; command++)
        if (strcmp(argv[1], command->name) == 0)
            return command->run(argc - 1, argv + 1);
    log_error("unknown command; see 'pybpfprof --help'");
    return EXIT_USAGE;
}
