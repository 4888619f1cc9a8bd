"""Recognize the regions of one file on all cores, while an isolated worker renders them."""

from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import closing

from leadline.documents.isolation import WorkerCrashedError, run_isolated
from leadline.documents.ocr.cache import OcrCache
from leadline.documents.ocr.installation import Tesseract
from leadline.documents.ocr.recognition import PageRecognizer
from leadline.documents.ocr.session import OcrScheduler, count_cores, ocr_settings, shared_scheduler
from leadline.documents.ocr.tesseract import TesseractError, TesseractRunner
from leadline.documents.ocr.types import OcrResult, Raster
from leadline.documents.readers.base import InputFile

_PROGRESS_INTERVAL_S = 0.5
_FAILED_RESULT = OcrResult(
    [],
    [],
    problem="could not be read by Tesseract within the limits of time and memory. Scan it again.",
)


def recognize_regions(
    tesseract: Tesseract, file: InputFile, render_module: str, regions: Sequence[object]
) -> list[OcrResult]:
    """Return one result for each of `regions`, from the cache where possible.

    `iter_parts(file, regions)` of `render_module` must yield one `Raster` for each region.
    """
    may_cache, on_progress = ocr_settings.get()
    cache = OcrCache(file.data, tesseract.languages) if may_cache and not file.password else None
    results = {region: cache.load_result(region) if cache else None for region in regions}
    pending = [region for region, result in results.items() if result is None]
    scheduler = shared_scheduler.get() or OcrScheduler()
    scheduler.count_pages(requested=len(pending))
    recognizer = PageRecognizer(TesseractRunner(tesseract, lambda: scheduler.is_cancelled))

    def recognize_region(region: object, raster: Raster | None) -> None:
        try:
            if raster:
                results[region] = result = recognizer.recognize_page(raster)
                if cache:
                    cache.save_result(region, result)
        except TesseractError:
            pass
        finally:
            scheduler.count_pages(done=1)
            scheduler.slots.release()

    def check_progress() -> None:
        if scheduler.is_cancelled:
            raise CancelledError
        if pending:
            scheduler.report_progress(on_progress)

    futures: list[Future[None]] = []
    rasters = _iter_rasters(file, render_module, pending)
    with ThreadPoolExecutor(count_cores()) as executor, closing(rasters):
        try:
            for region, raster in zip(pending, rasters, strict=True):
                check_progress()
                # Waiting here also bounds the rasters in memory.
                while not scheduler.slots.acquire(timeout=_PROGRESS_INTERVAL_S):
                    check_progress()
                futures.append(executor.submit(recognize_region, region, raster))
            while wait(futures, _PROGRESS_INTERVAL_S).not_done:
                check_progress()
            check_progress()
        except BaseException:
            scheduler.cancel()
            raise
    for future in futures:
        future.result()
    return [results[region] or _FAILED_RESULT for region in regions]


def _iter_rasters(
    file: InputFile, render_module: str, regions: Sequence[object]
) -> Generator[Raster | None]:
    """Yield each region's raster, or None if it crashes the worker, which is then replaced."""
    done_count = 0
    while done_count < len(regions):
        try:
            with closing(run_isolated(render_module, [(file, regions[done_count:])])) as rasters:
                for raster in rasters:
                    done_count += 1
                    yield raster
        except WorkerCrashedError:
            if done_count < len(regions):
                done_count += 1
                yield None
