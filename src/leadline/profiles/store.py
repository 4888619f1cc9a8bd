"""Store, list, export and import profiles: one JSON file per setup under LEADLINE_HOME."""

import hashlib
import json
import logging
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from leadline.core.errors import DamagedFileError, InputError
from leadline.core.model import Setup
from leadline.core.paths import acquire_file_lock, expand_user_path, get_data_directory
from leadline.core.serialization import read_record, write_record
from leadline.profiles import Profile, merge_profiles

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_DAMAGED_HINT = "Delete it, and run leadline probe again."


def build_setup_name(setup: Setup) -> str:
    """Build a readable file name that is unique to `setup`."""
    parts = {name: value for name, value in asdict(setup).items() if value is not None}
    digest = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]
    return f"{re.sub(r'[^A-Za-z0-9.]+', '-', setup.model)[-60:].strip('-.')}-{digest}"


def get_profile_path(setup: Setup) -> Path:
    return get_data_directory("profiles") / f"{build_setup_name(setup)}.json"


def list_profile_paths() -> list[Path]:
    return sorted(get_data_directory("profiles").glob("*.json"))


def find_profile(setup: Setup) -> Profile | None:
    """Return the profile for exactly `setup`, or None. Raise InputError if it is unreadable."""
    path = get_profile_path(setup)
    profile = read_profile(path) if path.exists() else None
    return profile if profile and profile.setup == setup else None


def add_profile(profile: Profile) -> Profile:
    """Merge `profile` into the stored one and return the result. A damaged file is replaced."""
    path = get_profile_path(profile.setup)
    with acquire_file_lock(path.parent / ".lock"):
        try:
            if existing := find_profile(profile.setup):
                profile = merge_profiles(existing, profile)
        except DamagedFileError:
            logger.info("Replacing the damaged profile %s.", path)
        write_record(path, profile, FORMAT_VERSION)
    return profile


def read_profile(path: Path) -> Profile:
    return read_record(path, Profile, FORMAT_VERSION, hint=_DAMAGED_HINT)


def describe_setup_differences(first: Setup, second: Setup) -> list[str]:
    """Describe each field that differs, as in `template: 3f2a against 9c41`."""
    fields = ((name, value, getattr(second, name)) for name, value in asdict(first).items())
    return [f"{name}: {a or 'none'} against {b or 'none'}" for name, a, b in fields if a != b]


@dataclass(frozen=True, slots=True)
class ProfileEntry:
    """A profile file. If it cannot be read, `profile` is None and `problem` is the reason."""

    path: Path
    profile: Profile | None
    problem: str | None = None

    @property
    def name(self) -> str:
        return self.path.stem

    def require_profile(self) -> Profile:
        if self.profile is None:
            raise DamagedFileError(self.problem or "")
        return self.profile


def list_profiles() -> list[ProfileEntry]:
    return [_load_entry(path) for path in list_profile_paths()]


def find_profile_entry(name: str | None, *, exact_match: bool = False) -> ProfileEntry:
    """Find the one profile whose name or model is `name`, or else contains it.

    `exact_match` disables the substring match. None selects the only stored profile.
    """
    entries = list_profiles()
    names = {e.name: (e.name, e.profile.setup.model if e.profile else e.name) for e in entries}
    matches = [entry for entry in entries if name in names[entry.name]]
    if not (matches or exact_match):
        substring = (name or "").lower()
        matches = [e for e in entries if any(substring in n.lower() for n in names[e.name])]
    if len(matches) > 1:
        choices = ", ".join(entry.name for entry in matches)
        raise InputError(f"Several profiles match. Name one of: {choices}")
    if not entries:
        raise InputError("No profile is stored. Create one with: leadline probe", kind="no_profile")
    if not matches:
        raise InputError(
            f"No profile is named {name}. For the names, run: leadline profiles", kind="no_profile"
        )
    return matches[0]


def resolve_profile_entry(name: str | None) -> ProfileEntry:
    """Load `name` as a file if it is one, and otherwise find the stored profile."""
    return _load_entry(Path(name)) if name and Path(name).is_file() else find_profile_entry(name)


def export_profile(entry: ProfileEntry, file: str) -> None:
    """Write the profile to `file`, overwriting an existing file only if it is a profile."""
    path = expand_user_path(file).resolve()
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"Cannot write {file}. Pass a file path in an existing directory.")
    if path.exists() and not (path.is_file() and _load_entry(path).profile):
        raise InputError(f"{file} exists and is not a profile. Pass another path, or delete it.")
    write_record(path, entry.require_profile(), FORMAT_VERSION)
    path.chmod(0o644)  # It contains no document text, and is meant to be shared.


def import_profile(file: str) -> ProfileEntry:
    """Merge the profile in `file` into the stored profile for its setup."""
    profile = add_profile(read_profile_file(file))
    return ProfileEntry(get_profile_path(profile.setup), profile)


def remove_profile(name: str) -> ProfileEntry:
    entry = find_profile_entry(name, exact_match=True)
    entry.path.unlink(missing_ok=True)
    return entry


def _load_entry(path: Path) -> ProfileEntry:
    try:
        return ProfileEntry(path, read_profile(path))
    except InputError as error:
        return ProfileEntry(path, None, str(error))


def read_profile_file(file: str | Path) -> Profile:
    path = expand_user_path(file)
    if not path.is_file():
        raise InputError(f"{file} is not a file. Write one with: leadline profiles export")
    return read_profile(path)
