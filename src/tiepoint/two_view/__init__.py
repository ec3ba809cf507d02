"""Features, matches and a fit in a row. On a GPU each stage takes the last one's results where they lie."""
