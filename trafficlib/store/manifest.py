"""The record of a lake: which files make up its tables, and which batches brought them."""

from datetime import datetime

from pydantic import BaseModel

from trafficlib.files.ledger import Intaken

# Format 1 has no grids of flow. A release that knows nothing of them would leave them stale.
LAKE_FORMAT = 2


class Part(BaseModel):
    """One shard of one table."""

    path: str
    rows: int
    start: datetime | None = None  # the first and the last of its `time` column
    end: datetime | None = None


class Catalog(BaseModel):
    tables: dict[str, dict[int, Part]] = {}
    blobs: dict[str, str] = {}  # name -> path, which ends in the content's digest
    facts: dict[str, str] = {}


class Batch(Intaken):
    """What one ingest added. Its rows are kept as read, so that any batch can be taken back."""

    id: int
    at: datetime
    undone: bool = False
    rows: dict[str, dict[int, list[str]]] = {}  # table -> shard -> paths
    aside: list[str] = []
    blobs: dict[str, str] = {}


class Manifest(BaseModel):
    format: int = LAKE_FORMAT
    catalog: Catalog = Catalog()
    batches: list[Batch] = []

    def live_batches(self) -> list[Batch]:
        return [batch for batch in self.batches if not batch.undone]

    def paths(self) -> set[str]:
        paths = {part.path for parts in self.catalog.tables.values() for part in parts.values()}
        paths.update(self.catalog.blobs.values())
        for batch in self.live_batches():
            paths.update(batch.aside, batch.blobs.values())
            paths.update(*(files for shards in batch.rows.values() for files in shards.values()))
        return paths
