-- How often a workflow has run, for seeds that are set to increment or decrement.
CREATE TABLE comfyui_runs (
    workflow TEXT PRIMARY KEY,
    -- The hash of its saved seeds. Saving another seed starts the count anew.
    start TEXT NOT NULL,
    runs INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
