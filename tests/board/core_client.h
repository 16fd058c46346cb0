/* Reaches core_server.cpp through the descriptors that simulated_board.py leaves open. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define CYCLES_PER_MICROSECOND 150

static int descriptor(const char *name) { return atoi(getenv(name)); }

static uint32_t ask(char request, uint32_t first, uint32_t second) {
    uint32_t words[] = {(uint32_t)request, first, second}, reply;
    if (write(descriptor("CORE_REQUESTS"), words, sizeof words) != sizeof words ||
        read(descriptor("CORE_REPLIES"), &reply, sizeof reply) != sizeof reply)
        abort();
    return reply;
}

/* `at` may be NULL. */
static void *map_buffer(void *at, uint32_t physical_address, uint32_t bytes) {
    ask('A', physical_address, bytes);
    return mmap(at, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | (at ? MAP_FIXED : 0), descriptor("CORE_VIEW"), 0);
}
