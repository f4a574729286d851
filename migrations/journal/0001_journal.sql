-- The undo journal has a database of its own, so that saving a large file never holds up the audit log.
CREATE TABLE changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    call_id TEXT NOT NULL UNIQUE,
    token TEXT NOT NULL,
    session TEXT,
    time TEXT NOT NULL,
    -- What this change counts against its token's limit.
    bytes INTEGER NOT NULL,
    undoable INTEGER NOT NULL,
    -- The latest change that undid this one. It holds only while that change is not itself undone.
    undone_by INTEGER,
    steps TEXT NOT NULL
) STRICT;

CREATE INDEX changes_by_token ON changes (token);
CREATE INDEX changes_by_time ON changes (time);

-- File contents, once for each BLAKE3 hash, kept while any change uses them.
CREATE TABLE blobs (
    hash BLOB NOT NULL UNIQUE,
    content BLOB NOT NULL
) STRICT;

CREATE TABLE blob_uses (
    change INTEGER NOT NULL,
    hash BLOB NOT NULL,
    PRIMARY KEY (change, hash)
) STRICT, WITHOUT ROWID;

CREATE INDEX blob_uses_by_hash ON blob_uses (hash);

CREATE TABLE usage (
    token TEXT PRIMARY KEY,
    bytes INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TRIGGER change_added AFTER INSERT ON changes BEGIN
    INSERT INTO usage VALUES (NEW.token, NEW.bytes) ON CONFLICT DO UPDATE SET bytes = bytes + NEW.bytes;
END;

CREATE TRIGGER change_removed AFTER DELETE ON changes BEGIN
    UPDATE usage SET bytes = bytes - OLD.bytes WHERE token = OLD.token;
    DELETE FROM blob_uses WHERE change = OLD.id;
END;

CREATE TRIGGER blob_released AFTER DELETE ON blob_uses
WHEN NOT EXISTS (SELECT 1 FROM blob_uses WHERE hash = OLD.hash) BEGIN
    DELETE FROM blobs WHERE hash = OLD.hash;
END;
