-- `token` is a token's identity. `username` is empty for calls that name no user.
CREATE TABLE notes (
    id INTEGER PRIMARY KEY,
    token TEXT NOT NULL,
    username TEXT NOT NULL,
    key TEXT NOT NULL,
    updated TEXT NOT NULL,
    content TEXT NOT NULL,
    UNIQUE (token, username, key)
) STRICT;
CREATE INDEX notes_by_time ON notes (token, username, updated);

-- It indexes a prepared form of each note, in which scripts without spaces are split into characters.
-- Marks count as letters, or words of Indic scripts would fall apart, and symbols do so that emoji are found.
CREATE VIRTUAL TABLE notes_index USING fts5 (
    key, content, content = '', contentless_delete = 1,
    tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* M* Co So'"
);

CREATE TRIGGER note_removed AFTER DELETE ON notes BEGIN
    DELETE FROM notes_index WHERE rowid = OLD.id;
END;
