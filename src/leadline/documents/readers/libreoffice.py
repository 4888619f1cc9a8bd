"""Read DOC and PPT files, which LibreOffice converts to DOCX and PPTX."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from leadline.documents import limits
from leadline.documents.converter import MISSING_CONVERTER_MESSAGE, find_libreoffice
from leadline.documents.readers import parse_file
from leadline.documents.readers.base import (
    DocumentParseError,
    InputFile,
    ParsedContent,
    build_corruption_error,
)
from leadline.documents.readers.ole import open_ole_file

# The providers of HTTP, WebDAV, FTP, CMIS and GIO URLs. The DOC filter loads linked pictures
# through them, regardless of BlockUntrustedRefererLinks.
_REMOTE_PROVIDERS = ("3", "4", "4a", "6", "12", "12a", "12b", "43", "999")
_PROVIDER_PATH = (
    "/org.openoffice.ucb.Configuration/ContentProviders/Local/SecondaryKeys/Office/ProviderData"
)
_PROVIDER_REMOVALS = "".join(
    f'<node oor:name="Provider{name}" oor:op="remove"/>' for name in _REMOTE_PROVIDERS
)
_PROFILE_SETTINGS = f"""<?xml version="1.0"?>
<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Office.Common/Security/Scripting">
<prop oor:name="DisableMacrosExecution"><value>true</value></prop>
<prop oor:name="MacroSecurityLevel"><value>3</value></prop>
<prop oor:name="DisableActiveContent"><value>true</value></prop>
<prop oor:name="BlockUntrustedRefererLinks"><value>true</value></prop>
</item>
<item oor:path="{_PROVIDER_PATH}">{_PROVIDER_REMOVALS}</item>
</oor:items>
"""
# The flag `fEncrypted` of [MS-DOC], and the header token of an encrypted file in [MS-PPT].
_DOC_FLAG_OFFSET, _DOC_ENCRYPTED_FLAG = 11, 0x01
_PPT_ENCRYPTED_TOKEN = b"\xdf\xc4\xd1\xf3"


def read_doc(file: InputFile) -> ParsedContent:
    if _read_stream_header(file, "WordDocument")[_DOC_FLAG_OFFSET] & _DOC_ENCRYPTED_FLAG:
        raise _build_encryption_error()
    return parse_file(replace(file, data=_convert_file(file.data, "doc", "docx")), "docx")


def read_ppt(file: InputFile) -> ParsedContent:
    if _read_stream_header(file, "Current User")[12:16] == _PPT_ENCRYPTED_TOKEN:
        raise _build_encryption_error()
    return parse_file(replace(file, data=_convert_file(file.data, "ppt", "pptx")), "pptx")


def _build_encryption_error() -> DocumentParseError:
    return DocumentParseError("is encrypted. Save an unprotected copy.", kind="encrypted")


def _read_stream_header(file: InputFile, name: str) -> bytes:
    with open_ole_file(file.data) as ole:
        return bytes(ole.openstream(name).read(16)).ljust(16, b"\0")


def _convert_file(data: bytes, source_format: str, target_format: str) -> bytes:
    """Convert `data` with a private profile, so that concurrent calls share no state."""
    if (program := find_libreoffice()) is None:
        raise DocumentParseError(MISSING_CONVERTER_MESSAGE)
    try:
        with tempfile.TemporaryDirectory(prefix="leadline-", ignore_cleanup_errors=True) as name:
            directory = Path(name)
            settings_path = directory / "profile" / "user" / "registrymodifications.xcu"
            settings_path.parent.mkdir(parents=True)
            settings_path.write_text(_PROFILE_SETTINGS)
            (input_path := directory / f"input.{source_format}").write_bytes(data)
            options = [f"-env:UserInstallation={(directory / 'profile').as_uri()}", "--headless"]
            options += ["--norestore", "--convert-to", target_format, "--outdir", name]
            _run_converter([program, *options, str(input_path)], name)
            if not (output_path := input_path.with_suffix(f".{target_format}")).exists():
                raise build_corruption_error("LibreOffice could not convert it")
            return output_path.read_bytes()
    except OSError as error:
        raise DocumentParseError(
            f"could not be converted by {program} ({error.strerror}). "
            f"Save it as {target_format.upper()}."
        ) from error


def _run_converter(command: list[str], directory: str) -> None:
    environment = os.environ | dict.fromkeys(("TMPDIR", "TMP", "TEMP"), directory)
    null = subprocess.DEVNULL
    process = subprocess.Popen(
        command, stdin=null, stdout=null, stderr=null, env=environment, process_group=0
    )
    try:
        process.wait(limits.MAX_CONVERSION_S)
    except subprocess.TimeoutExpired as error:
        raise DocumentParseError(
            f"was not converted by LibreOffice within {limits.MAX_CONVERSION_S:g} s. "
            "Save it as DOCX or PPTX."
        ) from error
    finally:
        if process.returncode is None:
            # soffice is a launcher, and its child does the work.
            with suppress(OSError):
                if sys.platform == "win32":
                    subprocess.call(["taskkill", "/F", "/T", "/PID", str(process.pid)], stdout=null)
                else:
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()
