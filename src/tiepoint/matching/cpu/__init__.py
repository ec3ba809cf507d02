"""The CPU's searches. `search` chooses among them."""
