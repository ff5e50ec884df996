-- The store's schema. Each entry is applied once, in order, and listed in `migrations`.
-- A released entry never changes: add another after it.

-- name: format_1
-- The ledger. A step's files count, and are published, once its row is here. seq orders everything.
CREATE TABLE steps (seq INTEGER NOT NULL, kind VARCHAR NOT NULL, made_at TIMESTAMPTZ NOT NULL);
CREATE TABLE state (key VARCHAR NOT NULL, value JSON NOT NULL);

CREATE TABLE files (
    seq INTEGER NOT NULL, file VARCHAR NOT NULL, digest VARCHAR NOT NULL, ingested_at TIMESTAMPTZ NOT NULL,
    rows_read BIGINT, stored BIGINT, quarantined BIGINT, repeats BIGINT, labels BIGINT
);

-- Every version of every record. Features follow as f0, f1, ..., so users' names never enter SQL.
CREATE TABLE records (
    record_id VARCHAR NOT NULL, seq INTEGER NOT NULL, line BIGINT NOT NULL,
    replaced INTEGER,               -- the step that brought a newer version, or withdrew it
    fingerprint UBIGINT NOT NULL,   -- of the features
    content UBIGINT,                -- of features and labels, for labelled rows with no id of their own
    time TIMESTAMPTZ, entity VARCHAR, segment VARCHAR
);

CREATE TABLE labels (
    record_id VARCHAR NOT NULL, target SMALLINT NOT NULL, value DOUBLE NOT NULL,
    first_seq INTEGER NOT NULL,     -- when a value was first known
    seq INTEGER NOT NULL            -- when it last changed
);

CREATE TABLE models (
    model_version INTEGER NOT NULL, status VARCHAR NOT NULL, pinned BOOLEAN NOT NULL, reason VARCHAR NOT NULL,
    created_at TIMESTAMPTZ NOT NULL, trained_at TIMESTAMPTZ NOT NULL, seq INTEGER NOT NULL, preset VARCHAR,
    n_train BIGINT, n_calibration BIGINT, n_test BIGINT,
    level DOUBLE, picp DOUBLE, picp_low DOUBLE, picp_high DOUBLE, mpiw DOUBLE, pieces DOUBLE
);

CREATE TABLE batches (
    batch_id INTEGER NOT NULL, scored_at TIMESTAMPTZ NOT NULL, model_version INTEGER NOT NULL,
    records BIGINT, unusual BIGINT, level DOUBLE, threshold DOUBLE, untracked_threshold DOUBLE, beta DOUBLE
);

CREATE TABLE issued (
    record_id VARCHAR NOT NULL, batch_id INTEGER NOT NULL, model_version INTEGER NOT NULL,
    record_seq INTEGER NOT NULL, fingerprint UBIGINT NOT NULL
);

CREATE TABLE outcomes (
    record_id VARCHAR NOT NULL, target VARCHAR NOT NULL, level DOUBLE NOT NULL,
    actual DOUBLE, covered BOOLEAN, width DOUBLE, missed_by DOUBLE, median DOUBLE,
    model_version INTEGER, batch_id INTEGER, scored_at TIMESTAMPTZ, judged_at TIMESTAMPTZ,
    seq INTEGER NOT NULL, record_seq INTEGER NOT NULL
);

-- name: format_2_migrations
CREATE TABLE migrations (name VARCHAR NOT NULL);

-- name: format_2_label_history
-- A corrected label is a new row, and the earlier one is marked, as with records. Format 1 kept only the last value.
ALTER TABLE labels ADD COLUMN replaced INTEGER;

-- name: format_2_manifest
-- The files of the tables that grow. Each holds the rows of the steps from first_seq to last_seq.
CREATE TABLE manifest (
    table_name VARCHAR NOT NULL, path VARCHAR NOT NULL, first_seq INTEGER NOT NULL, last_seq INTEGER NOT NULL
);
INSERT INTO manifest FROM files_by_name;

-- name: format_2_state
-- `levels` was a pair: the levels, and the step that first published them.
INSERT INTO state SELECT 'levels_from', value -> 1 FROM state WHERE key = 'levels';
UPDATE state SET value = value -> 0 WHERE key = 'levels';

-- name: format_2_copies
-- The labelled records that take no role in the split, as the last search found them.
CREATE TABLE copies (record_id VARCHAR NOT NULL);
-- Places in the split that hold instead of a cluster's hash: those of copies, and those from before a change of period.
CREATE TABLE fixed_places (record_id VARCHAR NOT NULL, place DOUBLE NOT NULL);

-- name: format_2_afresh
-- Thresholds and alarms follow from the labels, which the store has. Sums of past misses are not needed.
DELETE FROM state WHERE key IN ('tracker', 'cusums', 'passed_bounds');

-- name: format_2_weights
ALTER TABLE records ADD COLUMN weight DOUBLE;

-- name: format_2_series
-- For forecasts. A position counts the steps of the workspace's grid.
CREATE TABLE series (
    series INTEGER NOT NULL, key VARCHAR NOT NULL, name VARCHAR,
    first BIGINT, last BIGINT,      -- the positions of its targets' values
    changed INTEGER,                -- the step that last brought it anything
    unlabelled_from BIGINT          -- the first position whose values may not have become labels yet
);
-- Every version of every cell, counted from 0. `col` is its column's place among the framing's.
CREATE TABLE observations (
    series INTEGER NOT NULL, position BIGINT NOT NULL, col SMALLINT NOT NULL, value DOUBLE NOT NULL,
    version INTEGER NOT NULL, seq INTEGER NOT NULL
);
CREATE TABLE total_outcomes AS FROM outcomes LIMIT 0;

-- name: format_2_forgetting
-- At step `seq`, a published table lost rows that step `of_seq` had written. Destinations then get that step again.
CREATE TABLE rewrites (table_name VARCHAR NOT NULL, of_seq INTEGER NOT NULL, seq INTEGER NOT NULL);
-- Salted hashes of what has been forgotten, which keep it from coming back.
CREATE TABLE tombstones (hash UHUGEINT NOT NULL);
