// The watershed without a queue. An element's level is the least height to which the water must rise for a marker's
// flood to get there. Each element then takes the label of its neighbour of the lowest level, which is the one that a
// queue would have served first.

// An unsigned number that has the order of src's values.
typedef HEIGHT height;

// An element's role. It is stranded if it has no neighbour that the flood reaches before it.
enum { MASKED, MARKER, FREE, STRANDED };
