#include <stdio.h>

#include "base/buffer.h"
#include "cli/cli.h"
#include "cli/inputs.h"
#include "cli/outputs.h"

static void print_help(void)
{
    struct buffer formats = {0};

    format_names(&formats);
    printf("Usage: pybpfprof convert [FLAGS] FILE... -o OUT\n"
           "\n"
           "Merges profiles and writes them in another format.\n"
           "\n"
           "  -o, --output FILE    where to write; its name picks the format; may repeat\n"
           "                       (default: stdout)\n"
           "  -f, --format NAME    %s\n"
           "  -h, --help           show this text\n"
           "\n" INPUTS_HELP,
           buffer_text(&formats));
    buffer_free(&formats);
}

static int convert(const struct inputs *inputs, char *const *paths, size_t count,
                   struct outputs *outputs)
{
    struct profile *profile = NULL;
    int err = outputs->count ? 0 : outputs_add(outputs, "-");

    err = err ?: outputs_open(outputs);
    err = err ?: inputs_load(inputs, paths, count, &profile);
    err = err ?: outputs_write(outputs, profile);
    profile_free(profile);
    outputs_free(outputs);
    return err;
}

int convert_main(int argc, char **argv)
{
    static const struct option flags[] = {
        {"output", required_argument, NULL, 'o'},
        {"format", required_argument, NULL, 'f'},
        {"help", no_argument, NULL, 'h'},
        INPUTS_LONG_FLAGS,
        {0},
    };
    struct outputs outputs = {0};
    struct inputs inputs = {0};
    int flag, err;

    while ((flag = cli_next_flag(argc, argv, ":o:f:h", flags)) != -1) {
        if (flag == 'h') {
            print_help();
            return 0;
        }
        if (flag == 'o')
            err = outputs_add(&outputs, optarg);
        else if (flag == 'f')
            err = outputs_set_format(&outputs, optarg);
        else
            err = inputs_take_flag(&inputs, flag, optarg);
        if (err)
            return EXIT_USAGE;
    }
    return convert(&inputs, argv + optind, argc - optind, &outputs) ? EXIT_FAULT : 0;
}
