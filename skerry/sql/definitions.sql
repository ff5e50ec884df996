-- The store's own views and macros. They hold no data, and are made anew whenever this file changes.

-- name: featured
-- Every version of every record, with its features. No other query picks the feature columns out.
CREATE OR REPLACE VIEW featured AS
SELECT record_id, seq, line, replaced, fingerprint, entity, segment, struct_pack(*COLUMNS('^f\d+$')) AS features
FROM records;

-- name: weights
-- Each record's latest: as with a label, a blank erases none. The least keeps a weight's square above 0.
CREATE OR REPLACE VIEW weights AS
SELECT record_id, arg_max(if(weight > 0, greatest(weight, 1e-30), 0), seq) AS weight
FROM records WHERE records.weight IS NOT NULL GROUP BY ALL;

-- name: current_labels
CREATE OR REPLACE VIEW current_labels AS FROM labels WHERE replaced IS NULL;

-- name: stood_at
-- Whether a version of a record or a label was the current one after a step.
CREATE OR REPLACE MACRO stood_at(step, seq, replaced) AS seq <= step AND coalesce(replaced > step, true);

-- name: cluster_of
-- Rows that are not independent: an entity's, or a period's. `seconds` is null where time plays no part.
CREATE OR REPLACE MACRO cluster_of(record_id, entity, happened, seconds) AS
coalesce(lower(entity), floor(epoch(happened) / seconds::DOUBLE)::BIGINT::VARCHAR, record_id);

-- name: sampled
-- An even sample of about `most` records in `total`, which is the same at every call.
CREATE OR REPLACE MACRO sampled(record_id, total, most) AS md5_number_upper(record_id) / 2 ** 64 * total < most;

-- name: place_of
-- A cluster's place in [0, 1) decides its role. MD5 gives the same place under every version of DuckDB.
CREATE OR REPLACE MACRO place_of(salt, cluster) AS md5_number_lower(salt || cluster) / 2 ** 64;

-- name: placed_with_copies
-- The labelled records as they stood after a step, but for those that count for nothing.
CREATE OR REPLACE MACRO placed_with_copies(step, salt, seconds) AS TABLE
SELECT record_id, seq, time, segment, first_seq, label_count, cluster,
       coalesce(fixed_places.place, place_of(salt, cluster)) AS place
FROM (
    SELECT record_id, seq, time, segment, cluster_of(record_id, entity, time, seconds) AS cluster
    FROM records ANTI JOIN (FROM weights WHERE weight = 0) USING (record_id) WHERE stood_at(step, seq, replaced)
)
JOIN (
    SELECT record_id, min(first_seq) AS first_seq, count(*) AS label_count
    FROM labels WHERE stood_at(step, seq, replaced) GROUP BY ALL
) USING (record_id)
LEFT JOIN fixed_places USING (record_id);

-- name: nights_of_steps
-- For each step, and the open one: the last night's or version's step up to it, and how many nights that makes.
CREATE OR REPLACE VIEW nights_of_steps AS
SELECT seq, max(seq) FILTER (kind IN ('monitor', 'register')) OVER earlier AS night,
       count(*) FILTER (kind = 'monitor') OVER earlier AS nights
FROM (SELECT seq, kind FROM steps UNION ALL SELECT max(seq) + 1, 'open' FROM steps)
WINDOW earlier AS (ORDER BY seq);

-- name: placed
-- Those of them that take a role. A record's `turn` orders it among the nights: it is the `night` of its first set or
-- its first label, whichever came first. Before any, it is 0 or, with a time, a fraction that rises from day to day.
CREATE OR REPLACE MACRO placed(step, salt, seconds) AS TABLE
SELECT own.*, coalesce(night, 0.5 + floor(epoch(time) / 86400) / 1e7, 0)::DOUBLE AS turn
FROM (FROM placed_with_copies(step, salt, seconds) ANTI JOIN copies USING (record_id)) AS own
LEFT JOIN (SELECT record_id, min(batch_id) AS first_batch FROM issued GROUP BY ALL) USING (record_id)
LEFT JOIN nights_of_steps ON nights_of_steps.seq = least(first_seq, first_batch);

-- name: first_judged
-- The records with a label that was first judged at this step, at each level.
CREATE OR REPLACE MACRO first_judged(step) AS TABLE
SELECT record_id, level, count(*) AS judged, NOT bool_and(covered) AS missed, min(batch_id) AS batch_id,
       count(*) FILTER (first_seq = step) AS new_labels, count(*) FILTER (first_seq = step AND NOT covered) AS new_misses
FROM (
    SELECT record_id, target, level, arg_max(covered, seq) AS covered, min(seq) AS first_seq, min(batch_id) AS batch_id
    FROM outcomes SEMI JOIN (SELECT record_id FROM outcomes WHERE seq = step) USING (record_id) GROUP BY ALL
)
GROUP BY record_id, level HAVING new_labels > 0;

-- name: without_zeros
-- An id whose whole numbers have no zeros after a point. 1.000 may be a thousand, and stays.
CREATE OR REPLACE MACRO without_zeros(id) AS array_to_string([
    if(regexp_full_match(part, '-?[1-9]\d{0,2}\.000'), part, regexp_replace(part, '^(-?\d+)\.0+$', '\1'))
    FOR part IN string_split(id, '|')
], '|');

-- name: likenesses
-- Keys that an id shares with its other spellings: without case, marks and leading zeros; as bare digits; as a date in
-- any order; and as a number, with or without a prefix. Two different prefixes are not alike.
CREATE OR REPLACE MACRO id_words(id) AS [
    ltrim(word, '0') FOR word IN regexp_extract_all(lower(regexp_replace(id, '[.,]0+$', '')), '\pL+|\d+')
];
CREATE OR REPLACE MACRO likenesses(id, is_stored) AS [
    'words ' || array_to_string(id_words(id), ' '),
    if(contains(id, '|'), NULL, 'joined ' || regexp_replace(lower(id), '[^\pL\d]', '', 'g')),
    if(regexp_matches(id, '^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([T ][\d:]+Z?)?$'),
       'date ' || array_to_string(list_sort([w FOR w IN id_words(id) IF w NOT IN ('', 't', 'z')]), ' '), NULL),
    if(regexp_full_match(id, '[^\d|]*\d+'),
       (regexp_full_match(id, '\d+') = is_stored) || ltrim(regexp_extract(id, '\d+'), '0'), NULL)
];

-- name: whose_and_when
-- By each record's last version. One with no time counts from when it was first stored.
CREATE OR REPLACE VIEW whose_and_when AS
SELECT record_id, arg_max_null(entity, seq) AS entity, coalesce(arg_max_null(time, seq), min(made_at)) AS happened
FROM records JOIN steps USING (seq) GROUP BY record_id;

-- name: tombstones
-- The salt is the microsecond at which the workspace was made.
CREATE OR REPLACE MACRO tombstone(kind, value) AS
md5_number((SELECT epoch_us(made_at) FROM steps WHERE seq = 0) || kind || value);
CREATE OR REPLACE MACRO has_tombstone(kind, value) AS coalesce(tombstone(kind, value) IN (FROM tombstones), false);
CREATE OR REPLACE MACRO id_key(id) AS if(contains(id, '.0'), without_zeros(id), id);
CREATE OR REPLACE MACRO entity_key(name) AS lower(id_key(name));
CREATE OR REPLACE MACRO is_forgotten(id, name, happened, before) AS
has_tombstone('id', id_key(id)) OR has_tombstone('entity', entity_key(name)) OR coalesce(happened < before::TIMESTAMPTZ, false);
CREATE OR REPLACE MACRO mentions_forgotten(text) AS EXISTS (
    FROM unnest([trim(piece, ' :{}') FOR piece IN regexp_split_to_array(text, '[,;\t|"]')]) AS cells(cell)
    WHERE is_forgotten(cell, cell, NULL, NULL)
);
