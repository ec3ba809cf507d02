"""What ``tiepoint track`` makes from its journal once the frames are done."""

import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tiepoint.cli.terminal import progress
from tiepoint.cli.track import paraview
from tiepoint.cli.track.folder import ARCHIVE, EXTRAS, HISTORY, Folder, map_names
from tiepoint.cli.track.gauges import COMPONENTS, Gauges
from tiepoint.cli.track.history import History
from tiepoint.cli.track.journal import Journal
from tiepoint.cli.track.options import Outputs
from tiepoint.cli.track.pictures import SHAPE, Pictures
from tiepoint.cli.track.setups import Setup, Stereo
from tiepoint.correlation.archive import VERSION
from tiepoint.files import written_atomically


class Reports(NamedTuple):
    """The parts that make them.

    Attributes:
        settings: The run's, as JSON.
        interruptible: Passes items on, until a signal asks the run to stop.
    """

    setup: Setup
    gauges: Gauges
    history: History
    pictures: Pictures
    settings: str
    scale: float | None
    outputs: Outputs
    interruptible: Callable[[Iterable[Any]], Iterator[Any]]

    def extras(self, count: int) -> list[str]:
        """The files that only some runs have, after so many frames."""
        names = [*self.history.names(), *self.pictures.movies]
        if self.outputs.maps != "none" and isinstance(self.setup, Stereo):
            names.append(SHAPE)
        if self.outputs.paraview:
            names += [paraview.SERIES, *map(paraview.grid_name, range(1, count + 1))]
        return names

    def save_archive(self, folder: Folder, journal: Journal, names: Sequence[str]) -> None:
        """Write it to the stage."""
        whole: dict[str, Any] = self.setup.fixed | {
            "frames": names,
            "scale": self.scale or np.nan,
            "settings": self.settings,
        }
        whole |= {
            "version": VERSION,
            "format": self.setup.format,
            EXTRAS: np.array(self.extras(len(names)), str),
        }
        with written_atomically(folder.stage / ARCHIVE) as file, zipfile.ZipFile(file, "w") as archive:
            for key, (kind, shape) in self.setup.layout.items():
                header = {"descr": np.dtype(kind).str, "fortran_order": False}
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(
                        member, header | {"shape": (len(names), len(self.setup.positions), *shape)}
                    )
                    member.writelines(journal.rows(key))
            for key, value in whole.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, value)

    def save_summaries(self, folder: Folder, journal: Journal, names: Sequence[str]) -> None:
        """Write and deliver those whose time does not grow with the frames."""
        readings = self.gauges.readings([np.frombuffer(row) for row in journal.rows("readings")])
        self.history.write(folder.stage, readings)
        folder.deliver(self.history.names())
        if self.outputs.maps == "last":
            self.pictures.save_maps(folder.stage, len(names), names[-1], journal.read(len(names) - 1))
            folder.deliver(map_names(len(names)))
        if self.outputs.maps != "none":
            from tiepoint.plot.figures import save_history

            curves = dict(zip(COMPONENTS, 100 * readings.means.T, strict=True))
            save_history(folder.stage / HISTORY, curves, self.pictures.strain_label("mean of all points"))
            folder.deliver([HISTORY])
            if isinstance(self.setup, Stereo):
                self.pictures.save_shape(folder.stage)
                folder.deliver([SHAPE])

    def save_series(self, folder: Folder, journal: Journal, names: Sequence[str]) -> None:
        """Write and deliver ParaView's files and the movies. A signal stops this."""
        if self.outputs.paraview:
            mesh, times = paraview.Mesh(self.setup, self.scale or 1), self.history.loads.times
            for number, record in enumerate(self.interruptible(journal.records()), 1):
                mesh.write(folder.stage / paraview.grid_name(number), record)
                folder.deliver([paraview.grid_name(number)])
            known = times is not None and len(times) > len(names)
            steps = times[1 : len(names) + 1] if times is not None and known else range(1, len(names) + 1)
            paraview.write_series(folder.stage / paraview.SERIES, steps)
            folder.deliver([paraview.SERIES])
        for name in self.pictures.movies:
            self.pictures.save_movie(folder.stage / name, journal, names, self._watched(name, len(names)))
            folder.deliver([name])

    def _watched(self, label: str, count: int) -> Callable[[Iterable[Any]], Iterator[Any]]:
        def watch(items: Iterable[Any]) -> Iterator[Any]:
            with progress(count) as advance:
                for item in self.interruptible(items):
                    advance(label)
                    yield item

        return watch
