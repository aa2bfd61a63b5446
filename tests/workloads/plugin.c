/* A library whose run() spins in a function of the name that INNER gives. */
#ifndef INNER
#define INNER inner
#endif
#define QUOTE(name) #name
#define SYMBOL(name) __asm__(QUOTE(name))

void run(void);

static volatile unsigned long sink;

/* It lies just before the others, so their addresses must not get its name. */
__attribute__((aligned(64))) void neighbour(void)
{
    sink++;
}

static void spin(void) SYMBOL(INNER);

__attribute__((noinline)) static void spin(void)
{
    /* Without a frame of some size, a compiler sets no frame pointer in a leaf. */
    volatile int rounds[64] = {0};

    while (rounds[sink % 2]++ < 200000)
        sink++;
}

void run(void)
{
    spin();
    sink++;
}
