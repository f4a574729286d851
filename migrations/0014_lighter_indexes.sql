-- Most records are calls that went well. They need no entry in an index on the outcome.
DROP INDEX audit_by_outcome;
CREATE INDEX audit_by_error ON audit (outcome) WHERE outcome != 'ok';

-- Records are numbered without gaps, so the calls in a span are counted by taking these away.
CREATE INDEX audit_beyond_calls ON audit (seq) WHERE kind != 'call';
