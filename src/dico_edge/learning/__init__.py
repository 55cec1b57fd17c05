"""Learning a site: a measure of likeness that is fitted to a gallery's own tracks. gallery/ stores and applies it."""
