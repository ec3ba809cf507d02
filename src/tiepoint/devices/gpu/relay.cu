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

// A row of work-groups makes each copy. The list is in the host's memory, so a group reads it only once.
KERNEL(ITEMS) copy_listed(const i64 *list) {
  SHARED i64 own[3];
  if (ITEM < 3) own[ITEM] = list[3 * GROUP(1) + ITEM];
  BARRIER();
  copy_bytes({(u8 *)own[0], (const u8 *)own[1], own[2]});
}
