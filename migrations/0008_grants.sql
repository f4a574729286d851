-- Grants that the operator made to last across restarts.
CREATE TABLE grants (
    id TEXT PRIMARY KEY,
    rule TEXT NOT NULL,
    created TEXT NOT NULL,
    expires TEXT,
    -- The identity of the token that it names, so that a later token of that name does not get it.
    owner TEXT,
    -- The fingerprint of the workspace folder in which it was made. It holds in no other.
    workspace TEXT NOT NULL
) STRICT;
