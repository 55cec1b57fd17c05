"""The SQL that merges a camera's consecutive sources into unbroken periods, the rows of the `stretches` table."""

DAY = 86400
# Names give times to the second, so files that follow each other can seem this far apart. Less reports gaps that are
# not there; more hides real ones. Stored stretches change only with `repair`.
SEAM_SECONDS = 2.0


def merged_sources(condition: str = "TRUE") -> str:
    """A source opens a stretch when it begins after all the earlier ones of its camera and day have ended."""
    return f"""
        WITH chosen AS (
            SELECT id, camera, zone, CAST(recorded / {DAY} AS INTEGER) AS day, kind = 'still' AS still, recorded,
                   seconds, kind = 'stream' AS stream, json_array_length(warnings) AS warnings
            FROM sources WHERE {condition}
        ), marked AS (
            SELECT *, NOT still AND recorded > {SEAM_SECONDS} + max(recorded + seconds) OVER (
                PARTITION BY camera, zone, day, still ORDER BY recorded, id
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS opens
            FROM chosen
        ), numbered AS (
            SELECT *, total(opens) OVER (PARTITION BY camera, zone, day, still ORDER BY recorded, id) AS number
            FROM marked
        )
        SELECT NULL AS id, camera, zone, day, still, min(recorded) AS begins, max(recorded + seconds) AS ends,
               total(seconds) AS seconds, count(*) AS sources, sum(stream) AS streams, sum(warnings) AS warnings
        FROM numbered GROUP BY camera, zone, day, still, number"""
