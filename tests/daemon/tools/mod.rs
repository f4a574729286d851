mod comfyui;
pub mod commands;
pub mod jobs;
mod paths;
mod reading;
mod searching;
mod undo;
mod writing;
