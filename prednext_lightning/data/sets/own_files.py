"""What a user's own videos and images share: how they are split where they come with no split."""

import logging
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import replace
from typing import Any

import numpy as np

from prednext_lightning.data.base import ClipDataModule
from prednext_lightning.data.index.cache import index_files
from prednext_lightning.data.index.identity import entry_ids
from prednext_lightning.data.index.lookalikes import lookalikes
from prednext_lightning.data.listing.catalogue import Catalogue, Entry, Row
from prednext_lightning.data.listing.holdout import Holdout
from prednext_lightning.data.listing.shares import Shares
from prednext_lightning.data.listing.sources import are_occasions
from prednext_lightning.data.listing.splitting import catalogue_of, with_sources
from prednext_lightning.errors import InputError

log = logging.getLogger(__name__)

USUAL_HOLDOUT = 0.2


class OwnFiles(ClipDataModule):
    """Splits a user's files. `grouped` says whether sources were inferred, which older checkpoints did not do."""

    holdout: Holdout
    holdout_is_given = True
    grouped = True
    shares: Shares = Shares()

    @abstractmethod
    def read_rows(self, literal: bool) -> list[Row]:
        """Each file with its class and split. A `literal` reading infers nothing from a CSV's names and cells."""

    def read_catalogue(self) -> Catalogue:
        earlier = self._rows_of_an_ungrouped_draw()
        self.grouped = earlier is None
        rows, holdout = earlier or self.read_rows(literal=False), replace(self.holdout, balanced=self.grouped)
        if self.shares.folds:  # They take the place of the hold-out.
            holdout = replace(holdout, share=0)
        if self.grouped and not self.shares.folds and self._pretrains_on_occasions(rows):
            log.info("The folders of %s do not read as classes, so pretraining holds nothing out.", self.root)
            holdout = replace(holdout, share=0)
        elif self.grouped and not self.official:
            rows = with_sources(rows)
        catalogue = catalogue_of(rows, holdout, self.root, self.medium.plural, self.copies_to_keep_together)
        return replace(catalogue, description=catalogue.description | {"grouped": self.grouped})

    def copies_to_keep_together(self, entries: Iterable[Entry]) -> Mapping[str, int]:
        if not self.grouped:
            return super().copies_to_keep_together(entries)
        return lookalikes(self.root, (entry.path for entry in entries), self.medium)

    def differs_from(self, training: Mapping[str, Any]) -> bool:
        return super().differs_from(training) or (_drew(training) and training.get("grouped", False) != self.grouped)

    def _pretrains_on_occasions(self, rows: list[Row]) -> bool:
        is_open = not (self.holdout_is_given or self.request.labelled or any(row.split for row in rows))
        from_folders = all(row.name.startswith(f"{row.entry.label}/") for row in rows if row.entry.label)
        return is_open and from_folders and are_occasions({row.entry.label for row in rows} - {""})

    def _rows_of_an_ungrouped_draw(self) -> list[Row] | None:
        """The rows as they were read then, if the model trained on such a draw from them. Any other would leak."""
        draws = [each for each in self.past.trainings if each.get("name") == type(self).__name__ and _drew(each)]
        if not draws or draws[-1].get("grouped"):
            return None
        with suppress(InputError):
            rows = self.read_rows(literal=True)
            found = index_files(self.root, (row.entry.path for row in rows), self.medium).found
            ids = [entry_ids(row.entry, found[row.entry.path][0])[0] for row in rows if row.entry.path in found]
            if np.isin(ids, self.past.trained_on).any():
                log.warning(
                    "The checkpoint's hold-out of %s is kept. It may divide the files of one source, which raises a "
                    "score; a run from new weights keeps them together.",
                    self.root,
                )
                return rows
        return None


def _drew(training: Mapping[str, Any]) -> bool:
    return "holdout" in training or "share_seed" in training
