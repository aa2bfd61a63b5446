/* A small library with what a real one has: varied frames, stubs, mangled names and Python's loop.
 */
int outside(void *data);
int mangled(int size) __asm__("_ZN4shop4cart3addEi");
int loop(int turns) __asm__("_PyEval_EvalFrameDefault");

int mangled(int size)
{
    _Alignas(64) char aligned[64] = "";
    char varied[size];

    return outside(varied) + outside(aligned);
}

int loop(int turns)
{
    int sum = 0;

    while (turns--)
        sum += mangled(turns + 1);
    return sum;
}
