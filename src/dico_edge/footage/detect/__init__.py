"""Finding people in frames: motion, regions of interest, mosaics and the inference worker."""
