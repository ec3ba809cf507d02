"""The GPU's searches and their kernels. `search` chooses among them."""
