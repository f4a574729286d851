-- The audit log. `hash` is BLAKE3 of the previous row's hash (32 zero bytes for the first) followed by `record`.
-- Every column that a query filters on is computed from `record`, so the chain covers all that a query can show.
CREATE TABLE audit (
    seq INTEGER PRIMARY KEY,
    record TEXT NOT NULL,
    hash BLOB NOT NULL,
    -- The bytes of all records so far, from which retention tells the log's share of the file.
    written INTEGER NOT NULL DEFAULT 0,
    kind TEXT AS (record ->> 'kind'),
    recorded TEXT AS (record ->> 'recorded'),
    time TEXT AS (record ->> 'time'),
    call_id TEXT AS (record ->> 'call_id'),
    token TEXT AS (record ->> 'token'),
    session TEXT AS (record ->> 'session'),
    tool TEXT AS (record ->> 'tool'),
    outcome TEXT AS (record ->> 'outcome'),
    changed INTEGER AS (record ->> 'changed')
) STRICT;

-- Each index ends in `seq` implicitly, so a filtered page is read in order and costs the same in a log of any size.
CREATE INDEX audit_by_call ON audit (call_id);
CREATE INDEX audit_by_token ON audit (token);
CREATE INDEX audit_by_tool ON audit (tool);
CREATE INDEX audit_by_outcome ON audit (outcome);
CREATE INDEX audit_by_session ON audit (session) WHERE session IS NOT NULL;
CREATE INDEX audit_by_change ON audit (changed) WHERE changed;
CREATE INDEX audit_prunings ON audit (record ->> 'through') WHERE kind = 'pruned';

-- The paths of each record's effects. The writer fills this table and the next in the record's own transaction.
CREATE TABLE audit_paths (
    path TEXT NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (path, seq)
) STRICT, WITHOUT ROWID;

-- Calls with an intent and no result. Those found here at a start were interrupted.
CREATE TABLE open_calls (
    call_id TEXT PRIMARY KEY,
    seq INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TRIGGER audit_deleted AFTER DELETE ON audit BEGIN
    DELETE FROM audit_paths
        WHERE seq = OLD.seq AND path IN (SELECT value ->> 'path' FROM json_each(OLD.record, '$.effects'));
END;
