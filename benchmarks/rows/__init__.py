"""A module for each capability. Its ``ROWS`` lists what the benchmark command runs."""
