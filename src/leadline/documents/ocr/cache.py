"""Store OCR results by file content, for commands without an index and for interrupted runs."""

import hashlib
from contextlib import suppress

import msgspec

from leadline.core.errors import InputError
from leadline.core.paths import OCR_CACHE_NAME, get_data_directory, get_home_path, open_atomic_path
from leadline.documents.ocr.types import OcrResult
from leadline.documents.reading import READER_VERSION


class OcrCache:
    """The results for the regions of one file. A failure to load or save only repeats the work."""

    def __init__(self, data: bytes, languages: tuple[str, ...]) -> None:
        self._digest = hashlib.sha256(data).hexdigest()
        self._languages = languages

    def load_result(self, region: object) -> OcrResult | None:
        with suppress(OSError, msgspec.DecodeError):
            data = (get_home_path(OCR_CACHE_NAME) / self._get_file_name(region)).read_bytes()
            languages, result = msgspec.msgpack.decode(data, type=tuple[tuple[str, ...], OcrResult])
            if not result.problem or languages == self._languages:
                return result
        return None

    def save_result(self, region: object, result: OcrResult) -> None:
        with suppress(OSError, InputError):
            path = get_data_directory(OCR_CACHE_NAME) / self._get_file_name(region)
            with open_atomic_path(path) as temporary_path:
                temporary_path.write_bytes(msgspec.msgpack.encode((self._languages, result)))

    def _get_file_name(self, region: object) -> str:
        return hashlib.sha256(repr((READER_VERSION, self._digest, region)).encode()).hexdigest()
