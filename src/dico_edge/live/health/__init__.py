"""Whether `watch`, its cameras and its disk are well, as any other process can find out."""
