-- Format 4: the old contents of small files, by their BLAKE3 hash. They are written in the transaction of
-- their steps, and so share its sync. A file of their own would take two more.
CREATE TABLE small_contents (
    hash BLOB NOT NULL UNIQUE,
    content BLOB NOT NULL
) STRICT;
