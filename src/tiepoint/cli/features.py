"""``tiepoint features``."""

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from tiepoint.cli.options import (
    DeviceOption,
    ExtractorOptions,
    OutputOption,
    make_folder,
    usable_device,
    with_extractor_options,
)
from tiepoint.cli.terminal import note, progress, say
from tiepoint.errors import InputError


@with_extractor_options
def features(
    images: Annotated[list[Path], typer.Argument(help="Image files, or folders of them.")],
    output: OutputOption,
    extraction: ExtractorOptions,
    device: DeviceOption = "auto",
) -> None:
    """Extract the features of images: photo.jpg gives DIR/photo.jpg.npz."""
    from tiepoint.features.many import outcomes
    from tiepoint.images.folders import absolute, image_files
    from tiepoint.images.series import Frames

    extractor, paths, chosen = extraction.extractor(), image_files(images), usable_device(device)
    # Whole names, below the folder that all the images share, cannot collide.
    root = os.path.commonpath([absolute(path).parent for path in paths])
    make_folder(output)
    skipped = 0
    with progress(len(paths)) as step, closing(outcomes(extractor, paths, device=chosen)) as results:
        for path in paths:
            step(path.name)
            if isinstance(found := next(results), Exception):
                if len(paths) == 1 or not isinstance(found, InputError):
                    raise found
                note(f"Skipped: {found}")
                skipped += 1
                continue
            target = output / f"{absolute(path).relative_to(root)}.npz"
            make_folder(target.parent)
            found.save(target)
            if Frames(path).count() != 1:
                note(f"Only the first frame of {path} was used. tiepoint.read_frames gives the others.")
            say(f"{target}: {len(found):,} features")
    if skipped == len(paths):
        raise InputError(f"none of the {skipped} files could be used")
    say(f"{len(paths) - skipped:,} of {len(paths):,} images done on {chosen}, {skipped:,} skipped")
