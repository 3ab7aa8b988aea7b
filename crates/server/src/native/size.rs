//! The limits of a reply, which are checked before any work.

use crate::error::{ApiError, Code};

pub struct Limit {
    most: usize,
    unit: &'static str,
}

/// About 50 MB of JSON, and room for the whole of the largest vocabularies.
pub const SHOWN_TOKENS: Limit = Limit { most: 500_000, unit: "tokens" };

pub const JSON_NUMBERS: Limit = Limit { most: 4 << 20, unit: "numbers in JSON" };

pub const BINARY_NUMBERS: Limit = Limit { most: 16 << 20, unit: "numbers" };

impl Limit {
    /// Refuses a reply that could hold the product of `factors`. `remedy` says how to shrink it.
    pub fn check(&self, factors: &[usize], remedy: &str) -> Result<(), ApiError> {
        let count = factors.iter().fold(1, |count: usize, &factor| count.saturating_mul(factor));
        let Self { most, unit } = self;
        if count <= *most {
            return Ok(());
        }
        let message = format!("the reply could hold {count} {unit}, over the limit of {most}");
        Err(ApiError::new(Code::TooLarge, format!("{message}; {remedy}")))
    }
}
