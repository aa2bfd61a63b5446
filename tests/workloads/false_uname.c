/* Preloaded, makes uname() report the kernel release in $FALSE_RELEASE. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int uname(struct utsname *name)
{
    long result = syscall(SYS_uname, name);

    snprintf(name->release, sizeof(name->release), "%s", getenv("FALSE_RELEASE") ?: "");
    return (int)result;
}
