-- A record of kind `changes` has the paths that a command changed. They are indexed under the
-- number of the call's own record, which is older, and so is never pruned later than this one.
CREATE TRIGGER changes_deleted AFTER DELETE ON audit WHEN OLD.kind = 'changes' BEGIN
    DELETE FROM audit_paths
        WHERE seq <= OLD.seq AND path IN (SELECT value FROM json_each(OLD.record, '$.paths'));
END;
