//! llguidance's index of the vocabulary. It takes long to build, so `prepare` does it for the snapshot.

use std::sync::{Arc, OnceLock};

use llguidance::ParserFactory;
use llguidance::toktrie::{TokEnv, TokRxInfo, TokTrie, TokenizerEnv};
use logitbox_sdk::prelude::*;

/// Under the least that an operator would allow in one call.
const TOKENIZE_BYTES: usize = 1024;

static FACTORY: OnceLock<ParserFactory> = OnceLock::new();

pub fn prepare() -> Result<()> {
    let ends = vocab::end_tokens();
    let first_end = *ends.first().ok_or("the model has no end token")?;
    let spelling = |token| {
        let is_markup = vocab::is_control(token) || ends.contains(&token);
        let marker = is_markup.then_some(TokTrie::SPECIAL_TOKEN_MARKER);
        marker.into_iter().chain(vocab::bytes(token)).collect()
    };
    let spellings: Vec<Vec<u8>> = vocab::tokens().map(spelling).collect();
    let trie = TokTrie::from(&TokRxInfo::new(spellings.len() as u32, first_end), &spellings);
    let tokenizer: TokEnv = Arc::new(HostTokenizer(trie.with_eos_tokens(&ends)));
    let mut factory = ParserFactory::new_simple(&tokenizer)?;
    let limits = factory.quiet().limits_mut();
    limits.verbose_errors = false;
    // The sandbox bounds the time, and llguidance's own bounds refuse large schemas that are in use.
    (limits.max_items_in_row, limits.step_max_items) = (50_000, 2_000_000);
    (limits.initial_lexer_fuel, limits.step_lexer_fuel) = (10_000_000, 2_000_000);
    FACTORY.get_or_init(|| factory);
    Ok(())
}

pub fn get() -> &'static ParserFactory {
    FACTORY.get().expect("`prepare` made it")
}

/// The vocabulary as a trie, and the model's tokenizer for any bytes.
pub fn tokenizer() -> &'static TokEnv {
    get().tok_env()
}

/// The one token with this spelling, a control token too.
pub fn token_spelled(spelling: &str) -> Option<Token> {
    let trie = tokenizer().tok_trie();
    trie.get_special_token(spelling).or_else(|| trie.token_id(spelling.as_bytes()))
}

struct HostTokenizer(TokTrie);

impl TokenizerEnv for HostTokenizer {
    fn tok_trie(&self) -> &TokTrie {
        &self.0
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<Token> {
        // Where the vocabulary can't spell a forced text, no token fits the mask and the request fails.
        let tokenize = |text: &str| vocab::tokenize(text).unwrap_or_default();
        let parts = bytes.chunks(TOKENIZE_BYTES);
        let parts = parts.map(|part| self.0.tokenize_with_greedy_fallback(part, tokenize));
        parts.flatten().collect()
    }
}

/// llguidance reads a clock for its statistics, and the sandbox has none.
#[cfg(target_family = "wasm")]
#[unsafe(no_mangle)]
extern "C" fn now() -> f64 {
    0.0
}

/// Hash tables ask for a seed. A fixed one will do: the sandbox bounds the time that a grammar
/// made of colliding names can take.
#[cfg(target_family = "wasm")]
#[unsafe(no_mangle)]
unsafe fn __getrandom_v03_custom(seed: *mut u8, length: usize) -> Result<(), getrandom::Error> {
    // SAFETY: getrandom passes a buffer of this length.
    let seed = unsafe { std::slice::from_raw_parts_mut(seed, length) };
    // Its words must differ, or they cancel out and every key collides.
    for (index, byte) in seed.iter_mut().enumerate() {
        *byte = (index as u8).wrapping_mul(167).wrapping_add(13);
    }
    Ok(())
}
