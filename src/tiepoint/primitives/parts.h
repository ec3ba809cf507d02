// The twin of parts.py: an array of floats that lies in one buffer or, if SPLIT, in up to four.
//
// OpenCL takes no pointers in a kernel's struct argument, so a kernel declares PARTS and gets the members
// one by one.
#if SPLIT

typedef struct {
  GLOBAL const float *first, *second, *third, *fourth;
  i64 second_start, third_start, fourth_start;
} Parts;

#define PARTS                                                                                 \
  GLOBAL const float *first_part, GLOBAL const float *second_part, GLOBAL const float *third_part, \
      GLOBAL const float *fourth_part, i64 second_start, i64 third_start, i64 fourth_start
#define FROM_PARTS {first_part, second_part, third_part, fourth_part, second_start, third_start, fourth_start}

// An element, from which the others of its piece may be reached.
DEVICE GLOBAL const float *located(Parts parts, i64 index) {
  if (index >= parts.fourth_start) return parts.fourth + (index - parts.fourth_start + PART_MARGIN);
  if (index >= parts.third_start) return parts.third + (index - parts.third_start + PART_MARGIN);
  if (index >= parts.second_start) return parts.second + (index - parts.second_start + PART_MARGIN);
  return parts.first + index;
}

#else

typedef struct {
  GLOBAL const float *first;
} Parts;

#define PARTS GLOBAL const float *RESTRICT first_part
#define FROM_PARTS {first_part}

DEVICE GLOBAL const float *located(Parts parts, i64 index) { return parts.first + index; }

#endif
