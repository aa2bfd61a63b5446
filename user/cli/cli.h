/* The commands, and what their argument parsers share. */
#pragma once

#include <getopt.h>

enum {
    EXIT_FAULT = 1,
    EXIT_USAGE = 2,
};

/* Each takes its own name as argv[0] and returns the exit status. */
int record_main(int argc, char **argv);
int dump_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int agent_main(int argc, char **argv);
int convert_main(int argc, char **argv);
int report_main(int argc, char **argv);
int diff_main(int argc, char **argv);
int top_main(int argc, char **argv);

/*
 * getopt_long, with our wording for an unknown flag or a missing value: those are logged and
 * return '?'. `short_flags` starts with ':', after a '+' if it has one.
 */
int cli_next_flag(int argc, char **argv, const char *short_flags, const struct option *long_flags);
