// The scatter of radix.cl for NVIDIA's GPUs. The lanes of a warp find who shares their digit by voting on each bit.
// A group has a work-item for each digit.

#define WARPS (ITEMS / 32)
#define SYNC_WARP() __asm__ volatile("bar.warp.sync 0xffffffff;" ::: "memory")

uint lanes_with(uint digit)
{
    uint peers = ~0u;
#pragma unroll
    for (uint bit = 1; bit < DIGITS; bit *= 2) {
        uint agreeing;
        __asm__ volatile("{ .reg .pred set; setp.ne.u32 set, %1, 0; vote.sync.ballot.b32 %0, set, 0xffffffff;"
                         "@!set not.b32 %0, %0; }"
                         : "=r"(agreeing)
                         : "r"(digit & bit));
        peers &= agreeing;
    }
    return peers;
}

// The sum of `own` over the work-items up to this one.
uint running_sum(uint own, local uint *totals)
{
    uint lane = get_local_id(0) % 32, warp = get_local_id(0) / 32;
#pragma unroll
    for (uint reach = 1; reach < 32; reach *= 2) {
        uint earlier;
        __asm__ volatile("shfl.sync.up.b32 %0, %1, %2, 0, 0xffffffff;" : "=r"(earlier) : "r"(own), "r"(reach));
        own += lane >= reach ? earlier : 0;
    }
    if (lane == 31)
        totals[warp] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (uint other = 0; other < WARPS - 1; other++)
        own += other < warp ? totals[other] : 0;
    return own;
}

__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void radix_scatter(SCATTER_PARAMETERS)
{
    local rank ranks[TILE];
    local ushort origins[PLACES ? TILE : 1];
    local uint tallies[WARPS][DIGITS], totals[WARPS];
    local int moves[DIGITS];
    FIND_TILE;
    int item = get_local_id(0), lane = item % 32, warp = item / 32, own_first = warp * 32 * EACH + lane;
    rank own[EACH];
#pragma unroll
    for (int k = 0; k < EACH; k++) {
        int at = own_first + 32 * k;
        own[k] = at < count ? rank_of(src[at * src_stride]) : LAST_RANK;
    }
    int end = ends[slot + item * tiles];
#pragma unroll
    for (int digit = 0; digit < DIGITS; digit += 32)
        tallies[warp][digit + lane] = 0;
    SYNC_WARP();

    uint earlier[EACH]; // elements of the warp with the same digit
#pragma unroll
    for (int k = 0; k < EACH; k++) {
        uint digit = DIGIT(own[k]), peers = lanes_with(digit);
        earlier[k] = tallies[warp][digit] + popcount(peers & ((1u << lane) - 1));
        SYNC_WARP();
        if (peers >> lane == 1)
            tallies[warp][digit] = earlier[k] + 1;
        SYNC_WARP();
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    // Each tally becomes the place in the ordered tile where that warp's elements with that digit start.
    uint total = 0;
#pragma unroll
    for (int other = 0; other < WARPS; other++)
        total += tallies[other][item];
    uint next = running_sum(total, totals);
    moves[item] = end - min((int)next, count);
#pragma unroll
    for (int other = WARPS - 1; other >= 0; other--)
        tallies[other][item] = next -= tallies[other][item];
    barrier(CLK_LOCAL_MEM_FENCE);

#pragma unroll
    for (int k = 0; k < EACH; k++) {
        uint to = tallies[warp][DIGIT(own[k])] + earlier[k];
        ranks[to] = own[k];
        if (PLACES)
            origins[to] = own_first + 32 * k;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    int start = line_start(line, length, dst_stride);
#pragma unroll
    for (int k = 0; k < EACH; k++) {
        int at = k * ITEMS + item;
        if (at < count)
            WRITE_OUT(ranks[at], at);
    }
}
