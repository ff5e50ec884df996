-- Which rows of a database differ from those last read. storage/fetched.py says what the files hold.

-- name: attach
SET VARIABLE hashes = $hashes;
SET VARIABLE unread = $unread;
SET VARIABLE earlier = $earlier;
CREATE TEMP MACRO part(name) AS TABLE FROM read_parquet(getvariable(name), hive_partitioning = false);

-- name: content
-- Should a later DuckDB hash otherwise, every row is stored once more, which changes no answer.
SELECT hash(*COLUMNS(*)) FROM cells;

-- name: unseen_keys
SELECT key FROM part('unread') ANTI JOIN part('earlier') USING (key) LIMIT $most;

-- name: differing
-- All the rows of an id go together, so that validation sees when they disagree, and when they no longer do.
SELECT file_row_number AS n FROM read_parquet(getvariable('hashes'), hive_partitioning = false, file_row_number = true)
SEMI JOIN (
    SELECT id FROM part('hashes') ANTI JOIN part('earlier') USING (content)
    UNION ALL SELECT id FROM part('earlier') ANTI JOIN part('hashes') USING (content)
) USING (id) ORDER BY n;

-- name: read
FROM part('hashes');

-- name: read_or_unread
-- A row's earlier versions drop out, so that one that changes back is seen to differ.
FROM part('hashes')
UNION ALL
FROM part('earlier') SEMI JOIN part('unread') USING (key) ANTI JOIN part('hashes') USING (key);
