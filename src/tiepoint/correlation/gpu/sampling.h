// Finding positions in a plane: the twin of cpu/sampling.py.

// A plane as seen from a subset's centre, which is its pixel (x, y), margin included.
typedef struct {
  int pitch, height, width, x, y;
} View;

// The offset of the pixel before a position, and the fractions beyond that pixel.
typedef struct {
  int at;
  float across, down;
} Spot;

// The spot at (x, y) from the centre, held inside the plane.
DEVICE Spot locate(View view, float x, float y) {
  x = fmin(fmax(x, (float)(1 - view.x)), (float)(view.width - 3 - view.x));
  y = fmin(fmax(y, (float)(1 - view.y)), (float)(view.height - 3 - view.y));
  float column = floor(x), row = floor(y);
  Spot spot = {((int)row + view.y) * view.pitch + (int)column + view.x, x - column, y - row};
  return spot;
}
