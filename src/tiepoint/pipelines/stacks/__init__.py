"""Registering many frames to one reference.

Features give a frame's first transform (`series`) or, where they are too few, the correlation of thumbnails
does (`coarse`). Patches all over the reference are then tracked from there (`patches`), and the model is
fitted to their motions, each weighted by how well its pixels fix it (`adjust`). To first order that is the
least-squares fit to the intensities, but each patch has a brightness of its own, and those on things that
move are left out.
"""
