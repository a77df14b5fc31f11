"""The report that users hold: a document, with a method for each of its formats."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayescheck.common.display import plain_text
from bayescheck.common.files import PathLike, write_whole
from bayescheck.report import markdown, methods, pages, storage, terminal
from bayescheck.report.destination import check_destination
from bayescheck.report.document import Document

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Report(Document):
    """The outcome of an audit or a comparison. It displays in a terminal or a notebook.

    Attributes
    ----------
    title : str
        The heading.
    verdict : {"pass", "warn", "fail", "incomplete"}
        The worst status; "incomplete" if an essential check could not run.
    findings : list of Finding
        Worst first.
    sections : list
        Each check's findings, table and plots.
    about, versions : dict of str
        The draws, settings and seed; and the software.

    Examples
    --------
    >>> report = bc.audit(null_fit, null_model, "quick")
    >>> report.verdict, report.findings[0].code
    ('fail', 'predictive.trend')
    """

    @property
    def methods(self) -> str:
        """A paragraph for a paper, on the checks that ran."""
        return methods.paragraph(self)

    def plot(self) -> "Figure":
        """Draw the first plot of each section.

        Returns
        -------
        matplotlib.figure.Figure
            One panel for each section that has a plot.
        """
        from bayescheck.common.drawing import figure

        return figure([section.charts[0] for section in self.sections if section.charts])

    def to_html(self, path: PathLike | None = None) -> str:
        """Make one self-contained page.

        Parameters
        ----------
        path : path, optional
            Where to write it. An existing file is replaced only if it is a report.

        Returns
        -------
        str
            The page.
        """
        return self._written(pages.html(self), path)

    def to_markdown(self, path: PathLike | None = None) -> str:
        """Make Markdown, which has no plots.

        Parameters
        ----------
        path : path, optional
            Where to write it. An existing file is replaced only if it is a report.

        Returns
        -------
        str
            The text.
        """
        return self._written(markdown.markdown(self), path)

    def to_json(self, path: PathLike | None = None) -> str:
        """Make strict JSON, which `from_json` reads back whole.

        Parameters
        ----------
        path : path, optional
            Where to write it. An existing file is replaced only if it is a report.

        Returns
        -------
        str
            The JSON.
        """
        return self._written(storage.dumps(self), path)

    @classmethod
    def from_json(cls, path: PathLike) -> "Report":
        """Read a report that this or an earlier release saved.

        Parameters
        ----------
        path : path
            The JSON file.

        Returns
        -------
        Report
            Equal to the one that was saved.
        """
        return cls(**vars(storage.load(Path(path).expanduser())))

    def _written(self, text: str, path: PathLike | None) -> str:
        if path is not None:
            target = check_destination(path, self.inputs)
            write_whole(target, text.encode(errors="backslashreplace"))
        return _Text(text)

    def __rich__(self) -> Any:
        return terminal.summary(self)

    def __repr__(self) -> str:
        return plain_text(self.__rich__())

    def _repr_html_(self) -> str:
        return pages.notebook(self)


class _Text(str):
    """A page that does not flood a notebook when it is the last value in a cell."""

    def __repr__(self) -> str:
        return f"<{len(self):,} characters>"
