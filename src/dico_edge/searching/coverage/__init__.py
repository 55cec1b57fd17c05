"""Coverage: the footage that a search looked at, the gaps in it, and the verdict that can be drawn from both."""

from dico_edge.searching.coverage.totals import coverage, coverage_version, with_undated
from dico_edge.searching.coverage.wording import sentences

__all__ = ["coverage", "coverage_version", "sentences", "with_undated"]
