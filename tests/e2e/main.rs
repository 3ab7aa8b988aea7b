//! The built `logitbox` binary, with a real model and real plugins. `scripts/test` builds those first.

mod ban_phrases;
mod cli;
mod clients;
mod drafts;
mod exact;
mod forced;
mod hold_and_rewind;
mod inspect;
mod json;
mod loading;
mod logits;
mod misbehaving;
mod model_kinds;
mod models;
mod openapi;
mod operating;
mod samples;
mod sampling;
mod score;
mod states;
mod support;
mod text_in;
mod text_out;
mod tokens;
mod transformers;
