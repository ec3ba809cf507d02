// The two ways to call the `pack_rows` of pack.cl or pack_floats.cl, which also name their types.

KERNEL(ITEMS) pack(GLOBAL const Element *a, GLOBAL const Element *b, int first_a, int count_a, int first_b,
                   int count_b, int width, GLOBAL Rows *batch, BANK) {
  SHARED Partial parts[ITEMS];
  pack_rows(a, b, first_a, count_a, first_b, count_b, width, batch, BANK_ARGUMENTS, parts);
}

// For two sets whose counts are on the device. Each buffer has the count and the descriptors at the given
// bytes, and room for so many of them.
KERNEL(ITEMS) pack_counted(GLOBAL const u8 *a, int count_a_at, i64 rows_a_at, int room_a, GLOBAL const u8 *b,
                           int count_b_at, i64 rows_b_at, int room_b, int first_b, int width,
                           GLOBAL Rows *batch, BANK) {
  SHARED Partial parts[ITEMS];
  int count_a = min(*(GLOBAL const int *)(a + count_a_at), room_a);
  int count_b = min(*(GLOBAL const int *)(b + count_b_at), room_b);
  pack_rows((GLOBAL const Element *)(a + rows_a_at), (GLOBAL const Element *)(b + rows_b_at), 0, count_a, first_b,
            count_b, width, batch, BANK_ARGUMENTS, parts);
}
