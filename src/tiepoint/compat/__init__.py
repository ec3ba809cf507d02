"""The interfaces of other tools, for code that was written against them."""
