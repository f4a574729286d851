-- Format 2: a change belongs to a workspace, a call may have many, and each step is a row, so that
-- single files can be taken back. Contents become files, to which the daemon moves those in `blobs`.
DROP TRIGGER change_added;
DROP TRIGGER change_removed;
DROP TRIGGER blob_released;
DROP TABLE blob_uses;
DROP INDEX changes_by_token;
DROP INDEX changes_by_time;
ALTER TABLE changes RENAME TO old_changes;

-- A path alone names no workspace, since every container has /workspace.
CREATE TABLE workspaces (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    path BLOB NOT NULL,
    fingerprint TEXT NOT NULL
) STRICT;

CREATE TABLE changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- NULL for a change of format 1 that no workspace has matched yet.
    workspace INTEGER,
    call_id TEXT NOT NULL,
    token TEXT NOT NULL,
    session TEXT,
    time TEXT NOT NULL,
    -- The seconds by which the system clock had been set back. They must not count as age.
    clock_lag INTEGER NOT NULL DEFAULT 0,
    -- What the change counts against its token's limit.
    bytes INTEGER NOT NULL DEFAULT 0,
    -- Why its contents are not kept. Such a change stays as a marker, so that undo can name its paths.
    loss TEXT CHECK (loss IN ('too_large', 'evicted', 'expired')),
    -- While it is being made: the first step that may not have happened yet.
    unsettled_from INTEGER
) STRICT;

CREATE INDEX changes_by_call ON changes (call_id);
CREATE INDEX changes_by_time ON changes (time);
CREATE INDEX kept_changes_by_token ON changes (token) WHERE loss IS NULL;

CREATE TABLE steps (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    change INTEGER NOT NULL,
    step TEXT NOT NULL,
    -- How the old contents can be had, and the BLAKE3 hash of the file that holds them.
    kept TEXT CHECK (kept IN ('whole', 'prefix', 'tail')),
    content BLOB,
    -- What the step deleted: its inode number, its count of hard links and its time.
    inode TEXT,
    bytes INTEGER NOT NULL DEFAULT 0,
    -- A step that reverses this one stands, that is, it is not undone in turn.
    undone INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE INDEX steps_by_change ON steps (change);
CREATE INDEX steps_by_content ON steps (content) WHERE content IS NOT NULL;

-- One step of an undo can reverse many. An undoer that has left the journal stands for good.
CREATE TABLE reversals (
    step INTEGER NOT NULL,
    undoer INTEGER NOT NULL,
    PRIMARY KEY (step, undoer)
) STRICT, WITHOUT ROWID;

CREATE INDEX reversals_by_undoer ON reversals (undoer);

-- Changes whose contents have yet to be removed from the disk.
CREATE TABLE evictions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    change INTEGER NOT NULL,
    -- The last of its steps whose contents are gone.
    swept_through INTEGER NOT NULL DEFAULT 0
) STRICT;

-- From this time on, a call that changed a file has at least a marker.
CREATE TABLE markers_since (time TEXT NOT NULL) STRICT;
INSERT INTO markers_since VALUES (strftime('%Y-%m-%dT%H:%M:%f000Z'));

INSERT INTO changes (id, call_id, token, session, time, bytes, loss)
SELECT id, call_id, token, session, time, iif(undoable, bytes, 0), iif(undoable, NULL, 'too_large')
FROM old_changes;

DELETE FROM usage;
INSERT INTO usage SELECT token, sum(bytes) FROM changes GROUP BY token;

INSERT INTO steps (change, step, content)
SELECT old_changes.id, value, iif(undoable, unhex(value ->> '$.replace.before.file.hash'), NULL)
FROM old_changes, json_each(steps)
ORDER BY old_changes.id, key;

UPDATE steps SET kept = 'whole' WHERE content IS NOT NULL;

-- Format 1 undid whole changes, so an undo's first step stands for all of it.
INSERT INTO reversals
SELECT steps.id, coalesce((SELECT min(id) FROM steps AS undoer WHERE undoer.change = undone_by), 0)
FROM old_changes JOIN steps ON steps.change = old_changes.id
WHERE undone_by IS NOT NULL;

-- Each undo in a chain cancels the one before it.
WITH RECURSIVE chain (change, undoer, length) AS (
    SELECT id, undone_by, 0 FROM old_changes
    UNION ALL
    SELECT change, (SELECT undone_by FROM old_changes WHERE id = undoer), length + 1
    FROM chain WHERE undoer IS NOT NULL
)
UPDATE steps SET undone = 1
WHERE change IN (SELECT change FROM chain WHERE undoer IS NULL AND length % 2 = 1);

DROP TABLE old_changes;

CREATE TRIGGER change_resized AFTER UPDATE OF bytes ON changes BEGIN
    INSERT INTO usage VALUES (NEW.token, NEW.bytes - OLD.bytes)
    ON CONFLICT DO UPDATE SET bytes = bytes + NEW.bytes - OLD.bytes;
END;

CREATE TRIGGER change_lost AFTER UPDATE OF loss ON changes BEGIN
    INSERT INTO evictions (change) VALUES (NEW.id);
END;

CREATE TRIGGER step_removed AFTER DELETE ON steps BEGIN
    DELETE FROM reversals WHERE step = OLD.id;
END;
