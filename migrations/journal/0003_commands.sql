-- Format 3: what commands change is journalled too.

-- A command reaches more than the file tools do, such as the inside of .git, and so does its undo.
ALTER TABLE changes ADD COLUMN by_command INTEGER NOT NULL DEFAULT 0;

-- JSON: what the command changed that is in none of its steps.
ALTER TABLE changes ADD COLUMN gaps TEXT;

-- A command's old contents share one file, its pack. This is where the step's start in it.
ALTER TABLE steps ADD COLUMN pack_offset INTEGER;

-- For a step that left git's index: the hash of what is staged in it.
ALTER TABLE steps ADD COLUMN staged BLOB;

-- What is known of a folder that the disk does not show. The fingerprint survives a rename.
CREATE TABLE folder_facts (
    fingerprint TEXT NOT NULL,
    -- 'repository': the token made this git directory.
    -- 'false_marker': its pyvenv.cfg or CACHEDIR.TAG appeared beside other files. The token is ''.
    fact TEXT NOT NULL CHECK (fact IN ('repository', 'false_marker')),
    token TEXT NOT NULL,
    PRIMARY KEY (fact, token, fingerprint)
) STRICT, WITHOUT ROWID;
