//! The built `logitbox` binary, with a real model and real plugins. `scripts/test` builds those first.

mod ban_phrases;
mod cli;
mod drafts;
mod exact;
mod hold_and_rewind;
mod json;
mod loading;
mod misbehaving;
mod model_kinds;
mod models;
mod operating;
mod samples;
mod sampling;
mod support;
mod text_in;
mod text_out;
