-- How far retention believes that time has come. It has one row, so that a restart with a wrong
-- system clock prunes nothing.
CREATE TABLE clock (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    trusted TEXT NOT NULL
) STRICT;
