// Copies that are nodes of a graph like any other kernel: see relay.py.

struct Copy {
  u8 *target;
  const u8 *source;
  i64 nbytes;
};

template <typename Word>
DEVICE void copy_words(Copy copy) {
  i64 first = GROUP(0) * ITEMS + ITEM, step = GROUPS(0) * ITEMS, words = copy.nbytes / sizeof(Word);
  for (i64 at = first; at < words; at += LOADS * step) {
    Word held[LOADS];
    UNROLL for (int i = 0; i < LOADS; i++)
      if (at + i * step < words) held[i] = ((const Word *)copy.source)[at + i * step];
    UNROLL for (int i = 0; i < LOADS; i++)
      if (at + i * step < words) ((Word *)copy.target)[at + i * step] = held[i];
  }
  if (i64 at = words * sizeof(Word) + first; at < copy.nbytes) copy.target[at] = copy.source[at];
}

DEVICE void copy_bytes(Copy copy) {
  u64 both = (u64)copy.target | (u64)copy.source;
  if (both % 16 == 0) copy_words<uint4>(copy);
  else if (both % 4 == 0) copy_words<u32>(copy);
  else copy_words<u8>(copy);
}

KERNEL(ITEMS) copy_fixed(u8 *target, const u8 *source, i64 nbytes) { copy_bytes({target, source, nbytes}); }

// A row of work-groups makes each copy.
KERNEL(ITEMS) copy_inputs(const Copy *list) { copy_bytes(list[GROUP(1)]); }

KERNEL(ITEMS) copy_result(const Copy *list, int last, const u8 *source) {
  copy_bytes({list[last].target, source, list[last].nbytes});
}

KERNEL(ITEMS) clear_bytes(u8 *target, int nbytes) {
  for (int at = ITEM; at < nbytes; at += ITEMS) target[at] = 0;
}
