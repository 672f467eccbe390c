// Connected components by union-find. Each line is packed into words of 32 pixels, and a run of set bits within a
// word is one node. Nodes are numbered in raster order and only ever point to lower ones, so each root is its
// component's first run.

#define OUTPUTS 4

// Where a work-item's word lies.
typedef struct {
    int index, line, x, first_node;
} Word;

int words_in(int width)
{
    return (width + 31) / 32;
}

// Two runs never start on neighbouring pixels of a word, so a line needs half as many nodes as pixels.
int first_node_of(int line, int width)
{
    return line * ((width + 1) / 2);
}

Word own_word(int width)
{
    Word word;
    word.index = get_global_id(0);
    word.line = (uint)word.index / words_in(width);
    word.x = (word.index - word.line * words_in(width)) * 32;
    word.first_node = first_node_of(word.line, width) + word.x / 2;
    return word;
}

int lowest_bit(uint bits)
{
    return 31 - clz(bits & -bits);
}

uint run_starts(uint bits)
{
    return bits & ~(bits << 1);
}

// The node of the run that holds a set bit, counted from the word's first.
int run_at(uint bits, int bit)
{
    return (32 - clz(~bits & ((1u << bit) - 1))) / 2;
}

// Other work-items change the forest meanwhile. That is safe, since a stale parent is still an ancestor.
// With the plain store of forest.cl, a late write could undo what `label_flatten` has pointed at the root.
int find_root(volatile global int *parents, int node)
{
    int parent = PEEK(parents + node);
    while (parent != node) {
        int grandparent = PEEK(parents + parent);
        if (grandparent != parent)
            atomic_min(parents + node, grandparent);
        node = parent;
        parent = grandparent;
    }
    return node;
}

kernel void label_pack(global const SRC *restrict src, global uint *restrict words, global int *restrict parents,
                       int lines, int width)
{
    Word word = own_word(width);
    if (word.line >= lines)
        return;
    src += word.line * width + word.x;
    uint bits = 0;
    if (word.x + 32 <= width) {
#pragma unroll
        for (int bit = 0; bit < 32; bit++)
            bits |= (uint)(src[bit] != 0) << bit;
    } else {
        for (int bit = 0; bit < width - word.x; bit++)
            bits |= (uint)(src[bit] != 0) << bit;
    }
    words[word.index] = bits;
    for (uint starts = run_starts(bits); starts; starts &= starts - 1) {
        int node = word.first_node + lowest_bit(starts) / 2;
        parents[node] = node;
    }
}

// Joins a word's runs with those of the line `back` lines earlier, once for each stretch where they touch.
void join_lines(global const uint *words, volatile global int *parents, Word word, int width, int back, int diagonal)
{
    global const uint *own = words + word.index, *other = own - back * words_in(width);
    int other_node = word.first_node - first_node_of(back, width);
    uint bits = own[0], theirs = other[0];
    uint their_left = word.x > 0 ? other[-1] : 0;
    uint touching = bits & theirs;
    uint continued = word.x > 0 ? (own[-1] & their_left) >> 31 : 0;
    for (uint starts = run_starts(touching) & ~continued; starts; starts &= starts - 1) {
        int bit = lowest_bit(starts);
        unite(parents, word.first_node + run_at(bits, bit), other_node + run_at(theirs, bit));
    }
    if (!diagonal)
        return;
    uint their_right = word.x + 32 < width ? other[1] : 0;
    uint their_only = theirs & ~bits, own_only = bits & ~theirs;
    for (uint corners = own_only & upsample(their_only, their_left) >> 31; corners; corners &= corners - 1) {
        int bit = lowest_bit(corners);
        int run = bit > 0 ? run_at(theirs, bit - 1) : run_at(their_left, 31) - 16;
        unite(parents, word.first_node + run_at(bits, bit), other_node + run);
    }
    for (uint corners = own_only & upsample(their_right, their_only) >> 1; corners; corners &= corners - 1) {
        int bit = lowest_bit(corners);
        unite(parents, word.first_node + run_at(bits, bit), other_node + (bit < 31 ? run_at(theirs, bit + 1) : 16));
    }
}

kernel void label_join(global const uint *words, volatile global int *parents, int lines, int height, int width,
                       int connectivity)
{
    Word word = own_word(width);
    if (word.line >= lines || words[word.index] == 0)
        return;
    if (word.x > 0 && (words[word.index] & words[word.index - 1] >> 31))
        unite(parents, word.first_node, word.first_node - 16 + run_at(words[word.index - 1], 31));
    int y = word.line % height;
    if (y > 0)
        join_lines(words, parents, word, width, 1, connectivity > 1);
    if (word.line < height)
        return;
    for (int dy = -1; dy <= 1; dy++) {
        int steps = dy == 0 ? 1 : 2;
        if (steps <= connectivity && y + dy >= 0 && y + dy < height)
            join_lines(words, parents, word, width, height - dy, connectivity > steps);
    }
}

// Points every node straight at its root, and counts each work-group's roots.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void label_flatten(global const uint *words, volatile global int *parents, global int *totals, int lines,
                          int width)
{
    local int sums[ITEMS];
    Word word = own_word(width);
    int roots = 0;
    for (uint starts = word.line < lines ? run_starts(words[word.index]) : 0; starts; starts &= starts - 1) {
        int node = word.first_node + lowest_bit(starts) / 2;
        int root = find_root(parents, node);
        if (root == node)
            roots++;
        else
            atomic_min(parents + node, root);
    }
    int before = sum_before(sums, roots);
    if (get_local_id(0) == ITEMS - 1)
        totals[get_group_id(0)] = before + roots;
}

// Turns each work-group's count into the count of all those before it.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void label_offsets(global int *totals, global int *count, int groups)
{
    local int sums[ITEMS];
    int stretch = (groups + ITEMS - 1) / ITEMS;
    int start = get_local_id(0) * stretch, stop = min(groups, start + stretch);
    int own = 0;
    for (int group = start; group < stop; group++)
        own += totals[group];
    int before = sum_before(sums, own);
    for (int group = start; group < stop; group++) {
        int roots = totals[group];
        totals[group] = before;
        before += roots;
    }
    if (get_local_id(0) == ITEMS - 1)
        count[0] = before;
}

// Each root takes minus its label in place of a parent.
__attribute__((reqd_work_group_size(ITEMS, 1, 1)))
kernel void label_number(global const uint *words, global int *parents, global const int *totals, int lines, int width)
{
    local int sums[ITEMS];
    Word word = own_word(width);
    uint roots = 0;
    for (uint starts = word.line < lines ? run_starts(words[word.index]) : 0; starts; starts &= starts - 1) {
        int run = lowest_bit(starts) / 2;
        roots |= (uint)(parents[word.first_node + run] == word.first_node + run) << run;
    }
    int label = totals[get_group_id(0)] + sum_before(sums, popcount(roots));
    for (; roots; roots &= roots - 1)
        parents[word.first_node + lowest_bit(roots)] = -++label;
}

// 32 work-items unpack a word at a time.
kernel void label_unpack(global const uint *restrict words, global const int *restrict parents,
                         global DST *restrict dst, int lines, int width)
{
    uint spans = (words_in(width) + OUTPUTS - 1) / OUTPUTS;
    uint piece = get_global_id(0) / 32, bit = get_global_id(0) % 32;
    uint line = piece / spans;
    if (line >= lines)
        return;
    int first = (piece - line * spans) * OUTPUTS;
    int labels[OUTPUTS];
#pragma unroll
    for (int k = 0; k < OUTPUTS; k++) {
        uint bits = first + k < words_in(width) ? words[line * words_in(width) + first + k] : 0;
        int node = first_node_of(line, width) + (first + k) * 16 + run_at(bits, bit);
        labels[k] = bits >> bit & 1 ? parents[node] : INT_MIN;
    }
#pragma unroll
    for (int k = 0; k < OUTPUTS; k++)
        labels[k] = labels[k] == INT_MIN ? 0 : labels[k] < 0 ? -labels[k] : -parents[labels[k]];
#pragma unroll
    for (int k = 0; k < OUTPUTS; k++)
        if ((first + k) * 32 + bit < width)
            dst[line * width + (first + k) * 32 + bit] = labels[k];
}
