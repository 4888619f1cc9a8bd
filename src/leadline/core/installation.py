"""Shell commands that extend or replace the running installation.

Leadline is on no package index, so no command names it without a URL or a path.
"""

import json
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname


def format_pip_command(requirements: Sequence[str]) -> str:
    """Return a command that installs `requirements` for `sys.executable`, even without pip."""
    pip_command = shlex.join([sys.executable, "-m", "pip", "install", *requirements])
    if find_spec("pip"):
        return pip_command
    if shutil.which("uv"):
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, *requirements])
    return f"{shlex.join([sys.executable, '-m', 'ensurepip'])} && {pip_command}"


def format_extra_command(extra: str) -> str:
    """Return a command that installs the requirements of `extra`, not Leadline itself."""
    return format_pip_command(_read_extras().get(extra) or [f".[{extra}]"])


def format_tool_command(source_url: str | None, python_version: str) -> str:
    """Return a command that reinstalls the `leadline` executable on `python_version`, with uv.

    It keeps the installed extras and adds `local`. `source_url=None` means the working directory.
    """
    extras = ",".join(sorted({"local", *_find_installed_extras()}))
    requirement = f"leadline[{extras}] @ {source_url}" if source_url else f".[{extras}]"
    command = shlex.join(["uv", "tool", "install", "--force", "--python", python_version])
    command += f" {shlex.quote(requirement)}"
    bootstrap = ""
    if not shutil.which("uv"):
        bootstrap = f"{format_pip_command(['uv'])} && "
        command = f"{shlex.quote(sys.executable)} -m {command}"
    # Replace the current executable, which could otherwise precede the new one on PATH.
    is_uv_tool = Path(sys.prefix, "uv-receipt.toml").exists()
    if not is_uv_tool and (script := _find_script()):
        command = f"UV_TOOL_BIN_DIR={shlex.quote(str(script.parent))} {command}"
    return bootstrap + command


def find_source_url() -> str | None:
    """Return the URL that the installer recorded (PEP 610), or None if it is absent or deleted."""
    records = (package.read_text("direct_url.json") for package in distributions(name="leadline"))
    try:
        origin = json.loads(next(filter(None, records), "{}"))
        url: str = origin["url"]
        parts = urlsplit(url)
        if parts.scheme == "file" and not Path(url2pathname(parts.path)).exists():
            return None
        if vcs_info := origin.get("vcs_info"):
            url = f"{vcs_info['vcs']}+{url}@{vcs_info['commit_id']}"
    except (KeyError, OSError, TypeError, ValueError):
        return None
    return f"{url}#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else url


def _find_script() -> Path | None:
    files = (file for package in distributions(name="leadline") for file in package.files or ())
    script = next((file for file in files if file.parts[-2:] == ("bin", "leadline")), None)
    return Path(str(script.locate())).parent.resolve() / script.name if script else None


def _read_extras() -> dict[str, list[str]]:
    """Map each extra to its requirements, from the installed metadata."""
    extras: dict[str, list[str]] = {}
    distribution = next(iter(distributions(name="leadline")), None)
    for line in (distribution and distribution.requires) or ():
        if match := re.fullmatch(r"([^;]+?) *;.*extra == .([\w-]+).*", line):
            extras.setdefault(match[2], []).append(match[1])
    return extras


def _find_installed_extras() -> list[str]:
    return [
        extra
        for extra, requirements in _read_extras().items()
        if all(any(distributions(name=re.split(r"[^\w.-]", line)[0])) for line in requirements)
    ]
