/* A library with just the symbols by which CPython 3.12 is known. The names are CPython's. */
const unsigned long Py_Version = 0x030c77f0;
char runtime[4096] __asm__("_PyRuntime") = {1};

const char *Py_GetVersion(void)
{
    return "";
}
