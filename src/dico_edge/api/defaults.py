"""The defaults that no options object holds. The functions and the command line both read them here."""

GALLERY = "gallery"
BUNDLE = "bundle"
INSPECTION = "inspection"
BACKEND = "auto"
PRECISION = "auto"
HOST = "127.0.0.1"
PORT = 8000
PRESET = "edge"
EVALUATED_SPLIT = "test"
INSPECTED_SPLIT = "val"
MAX_DROP = 0.5
