"""Refuses a file that would lose something quietly: other records' rows, or its own labels."""

from skerry.errors import Refusal
from skerry.storage.intake import Incoming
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


def remember(staged: Staged, state: State) -> None:
    if staged.unknown:
        state.partly_read = (*state.partly_read, staged.signature)[-REMEMBERED:]


def check_same_records(incoming: Incoming) -> None:
    """Where the id was guessed to be the time, a second series has the ids of the first."""
    state, name = incoming.step.state, incoming.staged.name
    for old in incoming.overlaps():
        most = MOST * old.shared
        is_unused = old.seq > max(state.scored, state.crowned) and old.shared >= NEARLY_ALL * old.larger
        is_other = old.file != name and (
            min(old.changed, old.relabelled) > most
            or (is_unused and max(old.changed, old.relabelled) > most)
            or (old.changed > most and incoming.has_another_constant())
        )
        if is_other or old.moved > most:
            raise Refusal(
                f"{name} would replace {old.shared:,} records of {old.file} that have the same times and other values, "
                "as a record here is known by its time. If it corrects them, use `skerry ingest --replace`. If it is "
                "another series, start a workspace with --segment, --entity or --id for the column that tells which."
            )


def check_spelling(incoming: Incoming, unmatched: int) -> None:
    """Labels may come before their records, but not under ids that their records will never have."""
    few = FEW_RESPELLED * incoming.staged.rows_read
    found = incoming.respelled() if unmatched >= few else None
    if found and found.rows > MOST * unmatched and found.rows >= few:
        raise Refusal(
            f"{found.rows:,} labelled rows of {incoming.staged.name} match no record, and their ids look like stored "
            f"ones in another spelling: {found.given!r} for {found.stored!r}. Spell them as the stored ones."
        )
