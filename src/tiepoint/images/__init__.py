"""Images: reading files, grey values and warping."""
