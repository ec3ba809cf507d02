"""``tiepoint track``. `command` has its options, and imports the rest only when it runs."""
