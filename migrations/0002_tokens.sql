-- Tokens are 256 random bits, so a fast hash protects them as well as a slow one would.
CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    hash BLOB NOT NULL,
    is_operator INTEGER NOT NULL,
    scope TEXT NOT NULL,
    created TEXT NOT NULL,
    expires TEXT
) STRICT;
