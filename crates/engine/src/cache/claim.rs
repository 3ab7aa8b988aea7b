//! Whose evaluated tokens may stand in for whose.

use crate::Token;
use crate::sequence::Origin;

/// All beside the tokens that two sequences must have in common to share a prefix.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub owner: Option<String>,
    /// Stands for the steering, which shapes the model's states too.
    pub variant: Vec<u8>,
}

/// What a sequence may take from the cache, and what its own tokens are filed under.
#[derive(Debug, Clone, Default)]
pub(crate) struct Claim {
    pub key: Key,
    pub request: u64,
    /// Otherwise it takes only what its own request has evaluated.
    pub takes_any: bool,
}

impl Claim {
    pub fn new(origin: &Origin, takes_any: bool) -> Self {
        let key = Key { owner: origin.owner.clone(), variant: Vec::new() };
        Self { key, request: origin.request, takes_any }
    }

    /// Whether it may take what was evaluated for `other`.
    pub fn covers(&self, other: &Self) -> bool {
        self.key == other.key && (self.takes_any || self.request == other.request)
    }
}

pub(crate) fn shared_length(one: &[Token], other: &[Token]) -> usize {
    // Blocks compare many times faster than single tokens, and this runs before every pass.
    const BLOCK: usize = 64;
    let blocks = one.chunks_exact(BLOCK).zip(other.chunks_exact(BLOCK));
    let equal = BLOCK * blocks.take_while(|(one, other)| one == other).count();
    equal + one[equal..].iter().zip(&other[equal..]).take_while(|(one, other)| one == other).count()
}
