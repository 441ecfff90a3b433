"""The files that cannot be trusted, each refused by name and with its cause."""

from collections.abc import Sequence

from trafficlib.errors import InputError
from trafficlib.files.ledger import FileReport
from trafficlib.task import Intake


class RefusedFiles(InputError):
    def __init__(self, reasons: dict[str, str]) -> None:
        super().__init__(reasons)
        self.reasons = reasons  # by file name

    def __str__(self) -> str:
        shown = list(self.reasons.values())[:10]
        more = len(self.reasons) - len(shown)
        return "\n".join(shown + [f"{more} more files were refused."] * (more > 0))


class NoKnownFiles(RefusedFiles):
    """None of the files holds rows in a format of the task."""


def check_reports(intake: Intake, reports: Sequence[FileReport]) -> None:
    """Refuse the files that cannot be trusted, before any cleaning rule has run."""
    refused = {}
    for report in reports:
        if report.refused:
            refused[report.name] = report.refused
        elif 2 * report.kept < report.read:
            reason, aside = max(report.aside.items(), key=lambda item: item[1].rows)
            refused[report.name] = (
                f"{report.name} is mostly unreadable: {report.read - report.kept:,} of "
                f"{report.read:,} rows, from line {aside.first_line}: {reason}."
            )
    if refused:
        raise RefusedFiles(refused)
    if not any(report.read for report in reports):
        formats = ", ".join(dict.fromkeys(layout.name for layout in intake.formats))
        advice = f"Known formats: {formats}. Map other headings with {intake.name}.columns."
        reasons = {
            report.name: f"{report.name} {report.skipped or 'has no rows'}." for report in reports
        }
        first = next(iter(reasons))
        raise NoKnownFiles(reasons | {first: f"{reasons[first]} {advice}"})


def refuse_conflicts(
    intake: Intake, conflicts: dict[int, tuple[int, int]], names: dict[int, str]
) -> None:
    what, advice = intake.guessed
    if conflicts:
        raise RefusedFiles(
            {
                names[source]: f"{names[source]}, line {line}, names no {what}, and its values "
                f"conflict with those of {names[other]} under the same guessed name. {advice}, "
                "or ingest a correction with --replace."
                for source, (line, other) in conflicts.items()
            }
        )


def refuse_namesakes(
    intake: Intake, new: Sequence[FileReport], stored: Sequence[FileReport] = ()
) -> None:
    """Files under one guessed name may share no key, and still plainly be of different things."""
    known = {name: file for file in stored for name in file.traits}
    refused = {}
    for file in new:
        for name, trait in file.traits.items():
            other = known.setdefault(name, file)
            if other.traits[name] != trait:
                refused[file.name] = (
                    f"{file.name} names no {intake.guessed[0]} and has {trait}, but {other.name} "
                    f"has {other.traits[name]} under the same guessed name. {intake.guessed[1]}."
                )
    if refused:
        raise RefusedFiles(refused)
