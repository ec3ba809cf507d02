"""What CPU kernels are made of: their compiler and store, explicit vectors, and their threads."""
