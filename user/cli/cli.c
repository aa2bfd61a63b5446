#include "cli/cli.h"

#include <string.h>

#include "base/log.h"

int cli_next_flag(int argc, char **argv, const char *short_flags, const struct option *long_flags)
{
    int before = optind;
    int flag = getopt_long(argc, argv, short_flags, long_flags, NULL);
    const char short_name[] = {'-', (char)optopt, '\0'};
    const char *name = short_name;

    if (flag != '?' && flag != ':')
        return flag;
    if (optind > before && strncmp(argv[optind - 1], "--", 2) == 0)
        name = argv[optind - 1];
    log_error("%s %s; see 'pybpfprof %s --help'", name,
              flag == ':' ? "needs a value" : "is not a flag of this command", argv[0]);
    return '?';
}
