"""Report text that a migration attaches to a record whose methods differed from today's."""

from dataclasses import KW_ONLY

from neurosite.support.records import Record


class ReportTextOverrides(Record):
    """The base of records that can replace passages of their report. New records replace none.

    Attributes
    ----------
    report_text : dict, optional
        The text that replaces each named passage; "" omits the passage.
    report_cautions : dict, optional
        Additional cautions, by title.
    """

    _: KW_ONLY
    report_text: dict[str, str] | None = None
    report_cautions: dict[str, str] | None = None

    def get_report_text(self, passage: str, default: str = "") -> str:
        """Return the text that replaces `passage`, or else `default`."""
        return (self.report_text or {}).get(passage, default)
