/* Runs KERNEL on the file "jobs", for tests and for counting instructions. A job is a header and its
   bytes. Its entry in "answers" is the output with one byte on each side, which must be left as it was. */
#include "hardswish.h"

#if __STDC_HOSTED__
#include <stdio.h>

static FILE* files[2];
static int transfer(int writing, void* bytes, size_t count) {
    if (!files[writing]) files[writing] = writing ? fopen("answers", "wb") : fopen("jobs", "rb");
    return (writing ? fwrite(bytes, 1, count, files[1]) : fread(bytes, 1, count, files[0])) == count;
}
#else
/* A bare Cortex-M. Semihosting lets it ask QEMU for the host's files. */
enum { OPEN = 1, WRITE = 5, READ = 6, EXIT = 0x20, NORMAL_END = 0x20026 };

static long ask_host(long request, uintptr_t first, uintptr_t second, uintptr_t third) {
    const uintptr_t block[3] = {first, second, third};
    register long r0 __asm__("r0") = request;
    register const uintptr_t* r1 __asm__("r1") = block;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

static long files[2];
static int transfer(int writing, void* bytes, size_t count) {
    if (!files[writing]) {
        files[writing] = writing ? ask_host(OPEN, (uintptr_t) "answers", 5, 7)
                                 : ask_host(OPEN, (uintptr_t) "jobs", 1, 4);
    }
    return ask_host(writing ? WRITE : READ, files[writing], (uintptr_t)bytes, count) == 0;
}

int main(void);
void _start(void) {
    *(volatile uint32_t*)0xE000ED88 = 0xF << 20; /* the FPU, and so Helium, start out off */
    __asm__ volatile("dsb\n isb" ::: "memory");
    ask_host(EXIT, NORMAL_END, main(), 0);
}
static void fault(void) { ask_host(EXIT, NORMAL_END, 1, 0); }

__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))(BASE + 0x70000), _start, fault, fault};
#endif

enum { LONGEST = 1 << 16, FENCE = 0x55 };
static int8_t input[LONGEST + 2], output[LONGEST + 2], table[256];
static struct { float in_scale, out_scale; int32_t in_zero, out_zero, count, in_place; } job;

__attribute__((noinline)) int main(void) {
    while (transfer(0, &job, sizeof job)) {
        if (job.count > LONGEST || !transfer(0, input + 1, job.count)) return 1;
        int8_t* const result = job.in_place ? input : output;
        result[0] = result[job.count + 1] = FENCE;
        hardswish_make_table(table, job.in_scale, job.in_zero, job.out_scale, job.out_zero);
        KERNEL(table, input + 1, result + 1, (size_t)job.count);
        if (!transfer(1, result, job.count + 2)) return 1;
    }
    return 0;
}
