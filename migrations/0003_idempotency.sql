-- A row is written before its call runs. `reply` stays NULL if the call is interrupted, or is cleared to save space.
CREATE TABLE idempotency (
    key BLOB NOT NULL UNIQUE,
    request BLOB NOT NULL,
    call_id TEXT NOT NULL,
    time TEXT NOT NULL,
    reply TEXT
) STRICT;

CREATE INDEX idempotency_by_time ON idempotency (time);
