-- Copies among the labelled records. `listed` is the result of `list`, and `found` says what each record is.

-- name: changed_since
SELECT EXISTS (FROM labels WHERE seq > $since) OR EXISTS (FROM records WHERE seq > $since OR replaced > $since);

-- name: list
-- Copies too, in the order of their arrival. `known` is whether a model may have seen the record.
SELECT record_id, seq, place, first_seq, first_seq < (SELECT coalesce(max(seq), 0) FROM models) AS known,
       row_number() OVER (ORDER BY first_seq, record_id) - 1 AS n
FROM placed_with_copies($step, $salt, $period);

-- name: standing
SELECT n, place, first_seq, known FROM listed;

-- name: features
SELECT n, segment, hash(lower(entity)) AS entity, unnest(features) FROM listed JOIN featured USING (record_id, seq);

-- name: labels
SELECT n, target, value FROM listed JOIN current_labels USING (record_id);

-- name: forget
DELETE FROM copies;

-- name: remember
-- A copy takes its original's place for good, so it stays on that side even if the original is withdrawn.
INSERT INTO copies SELECT record_id FROM listed JOIN found USING (n);
DELETE FROM fixed_places WHERE record_id IN (SELECT record_id FROM listed JOIN found USING (n) WHERE original <> n);
INSERT INTO fixed_places
SELECT own.record_id, other.place FROM found JOIN listed AS own USING (n) JOIN listed AS other ON other.n = original
WHERE original <> found.n;

-- name: count
SELECT count(*) FROM copies;
