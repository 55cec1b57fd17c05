"""Finding the sightings with no colour in a gallery of an older format, which did not record them."""

import sqlite3
import zlib

# Only sources that were warned of are looked at, since decoding every crop would hold up a large gallery for minutes.
_BEST_CROPS = """SELECT key, jpeg, checksum FROM sources CROSS JOIN sightings ON source = sources.id
                 CROSS JOIN pictures USING (key) WHERE warnings LIKE '%no colour%' AND place = 1"""


def mark_grey_sightings(connection: sqlite3.Connection) -> None:
    grey = []
    for key, jpeg, checksum in connection.execute(_BEST_CROPS):
        from dico_edge.imaging.greyscale import is_grey  # OpenCV would slow the start of a search that needs none.
        from dico_edge.imaging.pictures import from_jpeg

        if zlib.crc32(jpeg) == checksum and is_grey(from_jpeg(jpeg)):  # A damaged crop is for `repair` to name.
            grey.append((key,))
    connection.executemany("INSERT INTO grey_sightings VALUES (?)", grey)
