"""A seeded test split for labelled videos that come with none."""

from collections import defaultdict
from collections.abc import Sequence

from prednext_lightning.data.identity import digest


def held_out_groups(groups: Sequence[str], labels: Sequence[str], share: float, seed: int) -> set[str]:
    """Choose `share` of each class's groups, but at least one and never all, given each video's group and label.

    Groups are ranked by a hash of their name. So the choice does not depend on the order of the videos or on any
    library's generator, and adding videos moves few of the old ones. Groups that span classes count as one more class.
    """
    classes_of = defaultdict(set)
    for group, label in zip(groups, labels, strict=True):
        classes_of[group].add(label)
    strata = defaultdict(list)
    for group, classes in classes_of.items():
        if "" not in classes:  # a video with no label cannot be scored
            strata[min(classes) if len(classes) == 1 else ""].append(group)
    chosen: set[str] = set()
    for members in strata.values():
        count = min(max(round(share * len(members)), 1), len(members) - 1) if share else 0
        members.sort(key=lambda group: digest(f"{seed}:{group}".encode(errors="surrogateescape")))
        chosen.update(members[:count])
    return chosen
