// A launch serves a batch of pairs of sets, along the third axis of its grid. The first axis is sized for
// the longest set, and work-groups beyond the end of a shorter one have nothing to do.

// Where a set lies in the bank. A batch is a table of these, two for each pair.
typedef struct {
  int first, length;
} Rows;

#define PAIR GROUP(2)
#define PAIRS GROUPS(2)

// Side 0 or 1 of this work-group's pair.
DEVICE Rows rows_of(GLOBAL const Rows *batch, int side) { return batch[2 * PAIR + side]; }

// For a kernel that packs two sets: writes the batch of that one pair, which spares the host a transfer.
DEVICE void write_pair(GLOBAL Rows *batch, int first_a, int count_a, int first_b, int count_b) {
  Rows a = {first_a, count_a}, b = {first_b, count_b};
  if (GROUP(0) == 0 && ITEM == 0) batch[0] = a, batch[1] = b;
}
