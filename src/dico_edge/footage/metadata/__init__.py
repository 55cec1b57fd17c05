"""Finding footage on disk, and working out each file's camera and recording time."""
