"""Refuses a file that would lose something quietly: other records' rows, or its own labels."""

from skerry.errors import Refusal
from skerry.storage.intake import Incoming, Overlap
from skerry.storage.staging import Staged
from skerry.storage.state import State

MOST = 0.5
NEARLY_ALL = 0.9  # of two files' times: a rolling forecast moves on by more than a tenth
FEW_RESPELLED = 0.1  # of a file's labels: so few are only noted, lest they hold the others back
MOST_NAMED = 8  # columns in one sentence
REMEMBERED = 200  # files, so that a command or a night can be run again


def check_unknown(staged: Staged, state: State) -> None:
    """For a file that changes nothing. It was sent for a reason, which may lie in a column that is not read."""
    if staged.unknown and staged.rows_read and staged.signature not in state.partly_read:
        raise Refusal(
            f"{staged.name} brings nothing new, but has columns that this workspace does not know: "
            f"{', '.join(map(repr, staged.unknown[:MOST_NAMED]))}. If one holds labels, give it the target's name. "
            "Otherwise the file can be deleted."
        )


def check_renamed(incoming: Incoming) -> None:
    """Stored records that come back with a new column named like a target probably bring their labels in it."""
    staged = incoming.staged
    for name in (name for name in staged.like_targets if name not in incoming.step.state.no_targets):
        if sum(old.shared for old in incoming.overlaps()) > MOST * staged.rows_read:
            raise Refusal(
                f"{staged.name} mostly repeats stored records, with a new column {name!r} and without a target of a "
                "like name. If it holds labels, give it the target's name. If not, pass the file to `skerry score` "
                "once, after which that column is let pass."
            )


def remember(staged: Staged, state: State) -> None:
    if staged.unknown:
        state.partly_read = (*state.partly_read, staged.signature)[-REMEMBERED:]
        state.no_targets = tuple(sorted({*state.no_targets, *staged.like_targets}))


def check_same_records(incoming: Incoming) -> None:
    """Where the id was guessed to be the time, a second series has the ids of the first."""
    for old in incoming.overlaps():
        if _is_another_series(incoming, old):
            raise Refusal(
                f"{incoming.staged.name} would replace {old.shared:,} records of {old.file} that have the same times "
                "and other values, as a record here is known by its time. If it corrects them, use `skerry ingest "
                "--replace`. If it is another series, start a workspace with --segment, --entity or --id for the "
                "column that tells which."
            )


def _is_another_series(incoming: Incoming, old: Overlap) -> bool:
    staged, state = incoming.staged, incoming.step.state
    changed, relabelled, moved = (count > MOST * old.shared for count in (old.changed, old.relabelled, old.moved))
    if not staged.has_records:  # an unknown column may say whose labels they are
        return relabelled and bool(staged.unknown) and staged.name not in old.labelled_by
    is_resent = old.file == staged.name and not old.in_this_run
    is_unused = old.seq > max(state.scored, state.crowned) and old.shared >= NEARLY_ALL * old.larger
    return (
        moved
        or (changed and relabelled)
        or ((changed or relabelled) and is_unused and not is_resent)
        or (changed and incoming.has_another_constant())
    )


def check_spelling(incoming: Incoming, unmatched: int) -> None:
    """Labels may come before their records or with them, but not under another spelling of stored ids."""
    few = FEW_RESPELLED * incoming.staged.rows_read
    found = incoming.respelled() if unmatched >= max(few, 1) else None
    if found and found.share > MOST and found.share * unmatched >= few:
        raise Refusal(
            f"{unmatched:,} labelled rows of {incoming.staged.name} match no record, and their ids look like stored "
            f"ones in another spelling: {found.given!r} for {found.stored!r}. Spell them as the stored ones."
        )
