//! From a model's logits to one token.

mod cuts;
pub(crate) mod distribution;
pub(crate) mod inspection;
pub(crate) mod logits;
pub(crate) mod pacing;
mod penalties;
pub(crate) mod pipeline;
pub(crate) mod random;
pub(crate) mod ranking;
pub(crate) mod reshape;
pub(crate) mod settings;
pub(crate) mod stage;

#[cfg(test)]
mod allocation_test;
#[cfg(test)]
mod tests;
