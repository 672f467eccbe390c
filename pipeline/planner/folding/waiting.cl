// How the work-groups of a folded loop wait for each other. Each counter has a cache line of its own.
#define PIPELINE_ROLL 0
#define PIPELINE_PRESENT 1
#define PIPELINE_ARRIVED 32
#define PIPELINE_TIMED_OUT 94
#define PIPELINE_CLOSED 0x80000000u
#define PIPELINE_ROLL_CALLS 64

#ifdef PIPELINE_PTX
#define pipeline_arrive(counter) asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter) : "memory")

// This also empties the unit's first-level cache, which may hold what other units have since overwritten.
static __attribute__((always_inline)) uint pipeline_acquire(volatile global uint *counter)
{
    uint count;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(counter) : "memory");
    return count;
}

// A barrier for the `size` work-items that play one of the user's groups.
static __attribute__((always_inline)) void pipeline_meet(uint slot, uint size)
{
    if (size <= 32)
        asm volatile("bar.warp.sync %0;" ::"r"(0xffffffffu >> (32 - size)) : "memory");
    else
        asm volatile("bar.sync %0, %1;" ::"r"(slot + 1), "r"(size) : "memory");
}
#else
#define pipeline_acquire(counter) atomic_or(counter, 0)
#define pipeline_arrive(counter) atomic_inc(counter)
#endif

// Each group that runs takes a ticket, and the first soon closes the roll. A group that comes later leaves, so
// nobody ever waits for a group that has not started. shared[0] is the ticket and shared[1] counts those present.
static void pipeline_take_ticket(volatile global uint *counters, local uint *shared, uint patience)
{
    uint ticket = atomic_inc(counters + PIPELINE_ROLL), present = 0;
    if (ticket == 0) {
        for (int call = 0; call < PIPELINE_ROLL_CALLS && counters[PIPELINE_ROLL] < get_num_groups(0); call++) {}
        present = atomic_or(counters + PIPELINE_ROLL, PIPELINE_CLOSED);
        counters[PIPELINE_PRESENT] = present;
    } else if (ticket < PIPELINE_CLOSED) {
        while (!(present = counters[PIPELINE_PRESENT]) && patience) patience--;
        if (!present) counters[PIPELINE_TIMED_OUT] = 1;
    }
    shared[0] = ticket;
    shared[1] = present;
    shared[2] = 0;
}

// Waits until the groups have arrived `expected` times in all. If they do not, it sets shared[2].
static __attribute__((always_inline)) void
pipeline_await_groups(volatile global uint *counters, local uint *shared, uint expected, uint patience)
{
    pipeline_arrive(counters + PIPELINE_ARRIVED);
    while ((int)(pipeline_acquire(counters + PIPELINE_ARRIVED) - expected) < 0) {
        if (!patience--) {
            counters[PIPELINE_TIMED_OUT] = shared[2] = 1;
            break;
        }
    }
}
