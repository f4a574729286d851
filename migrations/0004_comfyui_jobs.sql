-- Whose each ComfyUI job is, and how it ended. `token` is a token's identity, which its successor of the same name lacks.
CREATE TABLE comfyui_jobs (
    token TEXT NOT NULL,
    prompt_id TEXT NOT NULL,
    time TEXT NOT NULL,
    job TEXT NOT NULL,
    PRIMARY KEY (token, prompt_id)
) STRICT;
CREATE INDEX comfyui_jobs_by_time ON comfyui_jobs (time);
