-- It has a row while the operator has paused, so that a crash or a restart does not undo an emergency stop.
CREATE TABLE pause (since TEXT NOT NULL) STRICT;
