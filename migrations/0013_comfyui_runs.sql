-- How often a workflow has run, for seeds that are set to increment or decrement.
CREATE TABLE comfyui_runs (
    -- The hash of the workflow's name and its saved seeds, so that saving another seed starts anew.
    workflow TEXT PRIMARY KEY,
    runs INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
