"""The user's configuration file: the default model, its server and the limits.

It is read only from the user's configuration directory or from LEADLINE_CONFIG, so that no file in
a searched directory or the working directory can redirect documents to a server.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from leadline.core.errors import InputError
from leadline.core.paths import expand_user_path

CONFIG_VERSION = 1
_MAX_CONFIG_BYTES = 1 << 16


@dataclass(frozen=True, slots=True)
class ConfiguredModel:
    """The [model] table. `api_key_variable` names an environment variable: no key is stored."""

    name: str
    base_url: str | None = field(default=None, repr=False)
    api_key_variable: str | None = field(default=None, repr=False)
    window_tokens: int | None = None
    tokenizer: str | None = None
    reasoning_effort: str | None = None
    timeout_s: float | None = None
    concurrency: int | None = None
    device: str | None = None
    dtype: str | None = None


@dataclass(frozen=True, slots=True)
class UserConfig:
    version: int = CONFIG_VERSION
    max_cost_usd: float | None = None
    model: ConfiguredModel | None = None


def get_config_path() -> Path:
    if path := os.environ.get("LEADLINE_CONFIG"):
        return expand_user_path(path)
    from platformdirs import user_config_path

    directory = user_config_path("leadline", appauthor=False)
    # The XDG specification ignores a relative path, which would be within the working directory.
    if not directory.is_absolute():
        directory = expand_user_path("~/.config/leadline")
    return directory / "config.toml"


def load_user_config() -> UserConfig:
    """Read the configuration file. Raise InputError if it is invalid, or is named and missing."""
    path = get_config_path()
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_CONFIG_BYTES + 1)
    except OSError as error:
        # A service account's home directory may be absent or inaccessible.
        if not os.environ.get("LEADLINE_CONFIG") and not os.path.lexists(path):
            return UserConfig()
        raise InputError(
            f"Cannot read {path} ({error.strerror}). Fix it, or check LEADLINE_CONFIG."
        ) from None
    try:
        return _parse_config(data) if data else UserConfig()
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is invalid: {error}. Fix it.", kind="bad_config") from None


def get_default_model_name() -> str | None:
    """Return LEADLINE_MODEL, else the model in the configuration file, else None."""
    if name := os.environ.get("LEADLINE_MODEL"):
        return name
    model = load_user_config().model
    return model.name if model else None


def _parse_config(data: bytes) -> UserConfig:
    import tomllib

    import msgspec

    if len(data) > _MAX_CONFIG_BYTES:
        raise ValueError(f"it is over {_MAX_CONFIG_BYTES:,} bytes")
    table = tomllib.loads(data.decode("utf-8-sig"))
    if (version := table.get("version", CONFIG_VERSION)) != CONFIG_VERSION:
        raise ValueError(f"this Leadline reads version {CONFIG_VERSION}, not {version!r}")
    _reject_unknown_keys(table, UserConfig)
    if isinstance(table.get("model"), dict):
        _reject_unknown_keys(table["model"], ConfiguredModel)
    config = msgspec.convert(table, UserConfig)
    if config.max_cost_usd is not None and not config.max_cost_usd >= 0:
        raise ValueError(f"max_cost_usd must be 0 or more, got {config.max_cost_usd}")
    for name in ("window_tokens", "timeout_s", "concurrency"):
        if (value := getattr(config.model, name, None)) is not None and not value > 0:
            raise ValueError(f"{name} must be positive, got {value}")
    return config


def _reject_unknown_keys(table: Mapping[str, Any], record: type[Any]) -> None:
    names = [record_field.name for record_field in fields(record)]
    if unknown := [key for key in table if key not in names]:
        raise ValueError(f"the key {unknown[0]!r} is not one of {', '.join(names)}")
