"""Decide which files a caller may read.

A rule is the set of labels assigned to one path. A caller needs one label of every rule on a
file or on a directory above it, so an added rule can only narrow access.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from leadline.core.errors import InputError
from leadline.documents.paths import iter_path_ancestors

type Labels = str | Iterable[str] | None
type Rule = frozenset[str]
type Rules = frozenset[Rule]

NO_RULES: Rules = frozenset()
_INVALID_CHARACTER = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class AccessPolicy:
    """The rules on each real path.

    `uncertain_paths` only resemble labeled files. They are withheld like them, and reported.
    """

    rules_by_path: Mapping[str, Rules] = field(default_factory=dict)
    uncertain_paths: frozenset[str] = frozenset()

    def is_permitted(self, path: str, labels: frozenset[str]) -> bool:
        """Return whether a caller with `labels` may read the file at the real path `path`."""
        return not self.rules_by_path or all(
            not labels.isdisjoint(rule)
            for ancestor in iter_path_ancestors(path)
            for rule in self.rules_by_path.get(ancestor, ())
        )

    def find_uncertain_ancestor(self, path: str, labels: frozenset[str]) -> str | None:
        """Return the uncertain path that withholds `path`, unless a certain rule also denies it."""
        denying_paths = [
            ancestor
            for ancestor in iter_path_ancestors(path)
            if any(map(labels.isdisjoint, self.rules_by_path.get(ancestor, ())))
        ]
        # The outermost rule decides, so that no name inside a labeled directory is revealed.
        return next((p for p in denying_paths[-1:] if p in self.uncertain_paths), None)

    def merge(self, other: AccessPolicy) -> AccessPolicy:
        """Return a policy that enforces the rules of both."""
        rules_by_path = dict(self.rules_by_path)
        for path, rules in other.rules_by_path.items():
            rules_by_path[path] = rules_by_path.get(path, NO_RULES) | rules
        return AccessPolicy(rules_by_path, self.uncertain_paths | other.uncertain_paths)


def parse_labels(labels: Labels) -> frozenset[str]:
    """Validate one label, several or None, and return them as a set."""
    label_set = frozenset([labels] if isinstance(labels, str) else labels or ())
    if not all(label.strip() for label in label_set):
        raise InputError("An access label is empty. Specify a name for each label.")
    if any(map(_INVALID_CHARACTER.search, label_set)):
        raise InputError("An access label contains bytes that are not text. Use valid Unicode.")
    return label_set
