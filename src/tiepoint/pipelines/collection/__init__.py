"""From a folder of photos, or the saved `frames` of a video, to a COLMAP database.

`run` leads: workers (`threads`, or `cluster` for Dask) turn files into `photos`, and blocks of chosen `pairs`
into `verified` ones. Their results come back in a fixed order to the one `store`, which is why neither an
interruption nor the number of workers changes its contents.
"""
