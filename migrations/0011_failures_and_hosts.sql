-- The `call` records of errors, and of commands that failed. A job fails after its call has been
-- recorded, so this cannot be a column. The writer fills it in the record's own transaction.
CREATE TABLE failed_calls (
    seq INTEGER PRIMARY KEY,
    -- Its outcome is not `ok`.
    is_error INTEGER NOT NULL
) STRICT;

INSERT INTO failed_calls
SELECT seq, outcome != 'ok' FROM audit
WHERE kind = 'call' AND (
    outcome != 'ok'
    OR record ->> '$.effects[0].kind' = 'command' AND tool != 'write_job'
       AND (record ->> '$.output.exit_code' != 0 OR record ->> '$.output.timed_out'));

INSERT OR IGNORE INTO failed_calls
SELECT call.seq, 0 FROM audit AS job
CROSS JOIN audit AS call ON call.call_id = job.call_id AND call.kind = 'call'
WHERE job.kind = 'job_end'
  AND (job.record ->> '$.job.exit_code' != 0 OR job.record ->> '$.job.timed_out');

-- `named_paths` are indexed like the paths of effects.
CREATE TRIGGER call_deleted AFTER DELETE ON audit BEGIN
    DELETE FROM failed_calls WHERE seq = OLD.seq;
    DELETE FROM audit_paths
        WHERE seq = OLD.seq AND path IN (SELECT value FROM json_each(OLD.record, '$.named_paths'));
END;

-- Calls with any effect but a single read. Without it, the review would look at every read for hosts.
CREATE INDEX audit_beyond_reads ON audit (seq)
WHERE record ->> '$.effects[0].kind' != 'read' OR record ->> '$.effects[1].kind' IS NOT NULL;
