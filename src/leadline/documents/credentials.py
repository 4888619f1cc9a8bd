"""Recognize keys and credentials by file name and by content."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path

_CREDENTIAL_SUFFIXES = (
    *(".pem", ".ppk", ".p8", ".p12", ".pfx", ".pkcs8", ".pkcs12", ".keytab", ".ovpn"),
    *(".jks", ".jceks", ".bks", ".keystore", ".kdbx", ".keychain", ".keychain-db"),
    *(".tfstate", ".tfvars", ".tfplan", ".env", ".kubeconfig", ".publishsettings"),
)
_CONFIG_SUFFIX = r"\.(?:json|ya?ml|toml|ini|properties)"
_CREDENTIAL_NAME = re.compile(
    rf"""
    (?: id_(?:rsa|dsa|ecdsa|ed25519)(?:[-_][\w-]+)? | ssh_host_\w+_key
      | credentials | kubeconfig | htpasswd | _netrc | pgpass\.conf | secring\.gpg
      | (?:.*[-_.])?(?:credentials|kubeconfig){_CONFIG_SUFFIX} | secrets?{_CONFIG_SUFFIX}
      | (?:.*[-_.])?service[-_]?account(?:[-_]?key)?\.json | client_secret.*\.json
      | .*_accesskeys\.csv | .*\.tfvars\.json | .*\.tfstate(?:\.\d+)?
      | .*(?:{"|".join(map(re.escape, _CREDENTIAL_SUFFIXES))})
    )(?:\.(?:bak|backup|old|orig)|~)?
    """,
    re.VERBOSE,
)
# Every credential's name contains one of these, which is much faster to test than _CREDENTIAL_NAME.
_SUFFIX_PREFILTER = re.compile("|".join(map(re.escape, _CREDENTIAL_SUFFIXES)))
_NAME_SUBSTRINGS = ("id_", "key", "credentials", "config", "secr", "service", "pass", "_netrc")
_CREDENTIAL_PATHS = frozenset({(".kube", "config"), (".docker", "config.json")})
_ZIP_MAGIC = b"PK\x03\x04"

# Each pattern starts with a literal, which `re` finds quickly, and captures the secret part.
# They are compiled on first use, because a walk that finds no new file needs none.
_TOKEN_PATTERNS = (
    rb"""(?x) _ (?:
        (?<=\bgh[pousr]_) (\w{36}) \b                 # GitHub
      | (?<=\bgithub_pat_) (\w{82}) \b
      | (?<=\b[sr]k_live_) (\w{24,})                  # Stripe
      | (?<=\bhf_) ([A-Za-z]{34}) \b                  # Hugging Face
      | (?<=\bnpm_) ([A-Za-z0-9]{36}) \b
      | (?i:(?<=secret_)access_key) ["']? [ ]* [=:] [ ]* ["']? ([A-Za-z0-9+/]{40}) (?![\w+/])
    )""",
    rb"""(?x) - (?:
        (?<=\bglpat-) ([\w-]{20,})                    # GitLab
      | (?<=\bxox[bp]-) (?:\d{10,13}-){2,3} (\w{24,}) # Slack
      | (?<=\bsk-) ant-[a-z]+\d\d- ([\w-]{80,})       # Anthropic
      | (?<=\bsk-) ([\w-]{20,100}T3BlbkFJ[\w-]{20,})  # OpenAI
      | (?<=\bGOCSPX-) ([\w-]{28})                    # Google OAuth client secret
      | (?<=\bpypi-) AgEIcHlwaS5vcmc ([\w-]{50,})
      | (?<=\bAGE-) SECRET-KEY-1 ([A-Z0-9]{58})
      | (?<=\bclient-) key-data: [ ]* ["']? LS0t ([A-Za-z0-9+/]{100,})  # kubeconfig
      | (?<=\bPrivate-) Lines: [ ] \d+ \s+ ([A-Za-z0-9+/]{40,})         # PuTTY
    )""",
    # An AWS access key ID appears in logs and signed URLs, so its secret key must follow it.
    rb"""(?sx) A (?:
        [KS]IA[A-Z2-7]{16} \b .{0,80}? [\s"',:=] ([A-Za-z0-9+/]{40}) (?![\w+/=])
      | ccountKey= ([A-Za-z0-9+/]{86}) ==             # Azure Storage
    )""",
)
_PRIVATE_KEY_BLOCK = rb"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(.{0,16000}?)-----"
# Line ends as JSON and XML escape them, PEM headers, and the quoting of source code and e-mail.
_KEY_BODY_SEPARATOR = (
    rb"""\\+[rn]|&#\w+;|\b(?:Proc-Type|DEK-Info|Version|Comment): [^\r\n\\]*|[\s"',#>\\]"""
)
# Placeholders, and fragments of the example secrets that documentation reproduces.
_EXAMPLE_SECRET = rb"""(?x)
    (?i:example|placeholder|redacted|x{6}|abcdefg|1234567|your[-_]?(?:key|token))
  | 16C7e42F292c6912E7710c838347Ae178B4a  # GitHub's documentation
  | Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzF  # The Azure Storage emulator
  | INTuctv5E1hK1bbY8fdp                  # RFC 8410
  | VcB/UNPxalR9zDYAjQIf                  # RFC 7468
  | C7VJTUt9Us8cKj                        # jwt.io
"""
_MIN_DISTINCT_CHARACTERS = 12
_SHA1_HEX_LENGTH = 40  # Also the length of an AWS secret key.


def find_credential_files(directory: str, names: Sequence[str]) -> set[str]:
    """Return those of the file `names` in `directory` that denote keys or credentials."""
    joined_names = "/".join(names).lower()
    substrings = [substring for substring in _NAME_SUBSTRINGS if substring in joined_names]
    return {
        name
        for substring in {*substrings, *_SUFFIX_PREFILTER.findall(joined_names)}
        for name in names
        if substring in name.lower() and _is_credential_file(directory, name)
    }


def is_credential_member(path: str, data: bytes) -> bool:
    """Return whether an archive member or attachment is a credential, by name or by content."""
    directory, _, name = path.rpartition("/")
    if name.lower().endswith(".key"):
        return not data.startswith(_ZIP_MAGIC)
    is_dotenv = name == ".env" or name.startswith(".env.")
    return is_dotenv or _is_credential_file(directory, name) or contains_credential(data)


def _is_credential_file(directory: str, name: str) -> bool:
    lowercase_name = name.lower()
    if lowercase_name.endswith(".key"):
        return not _is_keynote_file(Path(directory, name))
    if name.startswith("config") and (Path(directory).name, name) in _CREDENTIAL_PATHS:
        return True
    return _CREDENTIAL_NAME.fullmatch(lowercase_name) is not None


def _is_keynote_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(_ZIP_MAGIC)) == _ZIP_MAGIC
    except OSError:
        return False


def contains_credential(data: bytes) -> bool:
    """Return whether the text file `data` contains a private key or an access token.

    Only formats that are unambiguous count, so a password in prose is not detected. A cloud
    service-account file counts by its private key. Placeholders and example keys do not count.
    """
    if data.startswith(_ZIP_MAGIC):  # Its members are tested one by one.
        return False
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    for block in re.finditer(_PRIVATE_KEY_BLOCK, data):
        body = re.sub(_KEY_BODY_SEPARATOR, b"", block[1])
        is_base64 = re.fullmatch(rb"[A-Za-z0-9+/=]{64,}", body)
        # Prose is base64 too once its spaces are removed, but it has no long unbroken run.
        if is_base64 and re.search(rb"[A-Za-z0-9+/]{40}", block[1]) and _is_random_secret(body):
            return True
    matches = (match for pattern in _TOKEN_PATTERNS for match in re.finditer(pattern, data))
    return any(_is_random_secret(match[match.lastindex or 0]) for match in matches)


def _is_random_secret(secret: bytes) -> bool:
    """Return false for a placeholder, a known example, an identifier or a digest."""
    return (
        len(set(secret)) >= _MIN_DISTINCT_CHARACTERS
        and not secret.islower()
        and re.search(_EXAMPLE_SECRET, secret) is None
        and (len(secret) != _SHA1_HEX_LENGTH or re.fullmatch(rb"[0-9a-fA-F]+", secret) is None)
    )
