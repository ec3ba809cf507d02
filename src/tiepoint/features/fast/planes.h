// Working on a series of planes, of which the first is the image and the others are resized from it.

// The plane of a tile, and the tile's corner. Tiles are numbered through all planes.
DEVICE Plane plane_of_tile(GLOBAL const Plane *planes, int tile, int tile_width, int tile_height, int *left, int *top) {
  for (;; planes++) {
    int across = ((int)planes->width + tile_width - 1) / tile_width;
    int tiles = across * (((int)planes->height + tile_height - 1) / tile_height);
    if (tile < tiles) {
      *left = tile % across * tile_width, *top = tile / across * tile_height;
      return *planes;
    }
    tile -= tiles;
  }
}

// Where a pixel of a resized plane lies in the image.
DEVICE float in_image(int index, int length, int image_length) {
  return fma((float)index + 0.5f, (float)image_length / (float)length, -0.5f);
}

// The largest whole number that it exceeds.
DEVICE float whole_threshold(float strength) { return ceil(strength) - 1.0f; }
