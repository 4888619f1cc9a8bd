"""`leadline profiles`."""

from typing import Any, Literal

from leadline.cli.options import OutputOptions
from leadline.cli.output import print_json
from leadline.cli.parameters import OptionGroup, declare_argument, declare_option
from leadline.core.errors import InputError
from leadline.report.escaping import escape_terminal_text


class _Options(OptionGroup):
    action: Literal["list", "show", "export", "import", "remove"] = declare_argument(
        "[list|show|export|import|remove]", None, "list"
    )
    name: str | None = declare_argument(
        "[NAME]",
        "A profile or model name; show and export also accept a substring. "
        "For import or show, a file.",
    )
    out: str | None = declare_option("--out", "FILE", "Where to export. Default: stdout.")


def run(options: _Options, output: OutputOptions) -> None:
    """List, show, export, import or remove what leadline probe has measured."""
    from dataclasses import asdict

    from leadline.profiles import store
    from leadline.report import profiles as report

    action, name, out = options.action, options.name, options.out
    if out and action != "export":
        raise InputError("--out applies only to export. Remove it.")
    if action == "list":
        entries = [store.find_profile_entry(name)] if name else store.list_profiles()
        result: dict[str, Any] = {
            "profiles": [report.build_summary_json(entry) for entry in entries]
        }
        lines = list(report.format_profile_list(entries))
    elif action == "show":
        entry = store.resolve_profile_entry(name)
        result = report.build_summary_json(entry) | {"tasks": entry.require_profile().tasks}
        lines = list(report.format_profile_details(entry))
    elif action == "export":
        entry = store.find_profile_entry(name)
        if not out:
            return print_json({"version": store.FORMAT_VERSION, **asdict(entry.require_profile())})
        store.export_profile(entry, out)
        result = report.build_summary_json(entry) | {"out": out}
        lines = [f"Wrote {out}. Use it with: leadline ask --profile {out}"]
    elif not name:
        raise InputError(f"{action} needs a NAME, as in: leadline profiles {action} NAME")
    else:
        operation = store.import_profile if action == "import" else store.remove_profile
        entry = operation(name)
        result = report.build_summary_json(entry)
        lines = [f"{'Imported' if action == 'import' else 'Removed'} {entry.name}."]
    return output.print_result(result, map(escape_terminal_text, lines))
