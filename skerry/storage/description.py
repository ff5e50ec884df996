"""A workspace's settings, checked against what it has stored. Reading them takes no lock."""

from skerry import settings
from skerry.errors import Refusal
from skerry.storage.layout import Layout


def read_settings(layout: Layout) -> settings.Settings:
    """Refuses settings that give a column another role than its stored rows were read with."""
    roles = settings.Settings().model_dump(mode="json") | layout.description()["roles"]  # format 1 had fewer
    found = settings.parse(settings_text(layout), str(layout.settings_file))
    for name, value in found.model_dump(mode="json", include=set(settings.ROLES)).items():
        if value != roles[name]:
            raise Refusal(
                f"{layout.settings_file} has {name} = {value!r}, but the stored rows were read with {roles[name]!r}. "
                "Put it back, or start another workspace with --workspace."
            )
    return found


def settings_text(layout: Layout) -> str:
    try:
        return layout.settings_file.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise Refusal(f"Cannot read {layout.settings_file} ({error}). Restore it, saved as UTF-8.") from None
