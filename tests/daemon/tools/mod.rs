mod comfyui;
mod paths;
mod reading;
mod searching;
mod undo;
mod writing;
