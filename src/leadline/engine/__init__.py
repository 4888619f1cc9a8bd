"""Local inference on transformers models, with shared-prefix decoding and prefix caches.

`checkpoint`, `config`, `disk_folder` and `weight_cache` do not import torch; the other modules do.
"""
