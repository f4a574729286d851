-- Apart from the scope, since it can be switched while the token lives. NULL follows the daemon's mode.
ALTER TABLE tokens ADD COLUMN mode TEXT CHECK (mode IN ('ask', 'auto'));
