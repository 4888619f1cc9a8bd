"""The only import of ONNX Runtime, with its telemetry disabled."""

import os

# ONNX Runtime reads this while it is imported, before it creates a device id and an uploader.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

# If the calling program imported it first, this still suppresses the events of Leadline's sessions.
onnxruntime.disable_telemetry_events()

__all__ = ["onnxruntime"]
