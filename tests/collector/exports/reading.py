"""Reads a file made in a test, as the importer does."""

from datetime import datetime

import pytest

from odolake_collector.importers.exports import ReadOptions, open_export
from odolake_dbc.logs.times import microseconds
from odolake_wire.errors import OdolakeError
from odolake_wire.samples import Samples


def us(text):
    return microseconds(datetime.fromisoformat(text))


class Rows:
    def __init__(self, export):
        self.export = export
        self.samples = Samples.concat(list(self.export.chunks()))
        self.units = {name.signal: self.export.units[name] for name in self.samples.names}

    @property
    def rows(self):
        return sorted((t, name.signal, round(v, 9)) for t, name, v in self.samples.rows())

    def _of(self, signal):
        return self.samples.name == [name.signal for name in self.samples.names].index(signal)

    def times(self, signal):
        return self.samples.time_us[self._of(signal)].tolist()

    def values(self, signal):
        return self.samples.value[self._of(signal)].tolist()


class Read(Rows):
    def __init__(self, path, **options):
        super().__init__(open_export(path, ReadOptions(**options)))


def written(folder, content):
    path = folder / "log"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(folder, content, **options):
    return Read(written(folder, content), **options)


def refusal(folder, content, **options):
    with pytest.raises(OdolakeError) as caught:
        read(folder, content, **options)
    return str(caught.value)
