//! Holds a generation to a llguidance grammar. A plugin passes its calls on to a [`Constraint`].

mod any_order;
mod factory;
mod rules;

pub use any_order::AnyOrder;
pub use factory::{prepare, token_spelled, tokenizer};
pub use llguidance;
use llguidance::Matcher;
use llguidance::api::GrammarInit;
use logitbox_sdk::prelude::*;
pub use rules::{Rules, Symbol};

/// Each call finds the processor's caches cold, so the matcher is used as seldom as it can be: it
/// gets the tokens only when a mask is due, and is left alone through a run of forced ones.
pub struct Constraint {
    matcher: Matcher,
    /// For starting over, where a grammar has no way back.
    fresh: Matcher,
    /// Generated tokens that the matcher has.
    consumed: usize,
    /// For each position looked at so far, the token if only one can stand there.
    forced: Vec<Option<Token>>,
    /// Whether a forced text can only be written in its usual tokens.
    is_forcing: bool,
}

impl Constraint {
    pub fn new(grammar: GrammarInit) -> Result<Self> {
        Self::of(grammar, true)
    }

    /// For a grammar that takes over in the middle of a text, or runs beside another mask.
    pub fn in_any_tokens(mut grammar: GrammarInit) -> Result<Self> {
        if let GrammarInit::Internal(_, lexer) = &mut grammar {
            lexer.no_forcing = true;
        }
        Self::of(grammar, false)
    }

    fn of(grammar: GrammarInit, is_forcing: bool) -> Result<Self> {
        let parser = factory::get().create_parser_from_init_default(grammar);
        let mut matcher = Matcher::new(Ok(parser.map_err(explain)?));
        // A warning means that a part of the grammar would not be enforced.
        if let Some(warning) = matcher.grammar_warnings().first() {
            return Err(warning.as_str().into());
        }
        // Some faults show only in the first mask, and the client must hear of them before a stream.
        matcher.compute_mask_or_eos().map_err(explain)?;
        Ok(Self { fresh: matcher.clone(), matcher, consumed: 0, forced: Vec::new(), is_forcing })
    }

    /// Back to before the first token.
    pub fn restart(&mut self) {
        (self.matcher, self.consumed) = (self.fresh.clone(), 0);
        self.forced.clear();
    }

    /// The text that the grammar forces next.
    pub fn draft(&mut self, generated: &[Token]) -> Vec<Token> {
        // An error comes again in `step`.
        if self.look_ahead(generated).is_err() || self.matcher.is_stopped() {
            return Vec::new();
        }
        if !self.is_forcing {
            // A matcher that has looked for forced bytes goes on to force their tokens.
            return tokenizer().tokenize_bytes_marker(&self.matcher.clone().compute_ff_bytes()).0;
        }
        let mut guess: Vec<_> =
            self.forced[self.consumed..].iter().map_while(|&token| token).collect();
        // The end of the forced text may join what follows it, so its tokens are only likely.
        let tokenizer = tokenizer();
        let certain = guess.iter().map(|&token| tokenizer.tok_trie().token_len(token)).sum();
        guess.extend(
            tokenizer.tokenize_bytes(self.matcher.compute_ff_bytes().get(certain..).unwrap_or(&[])),
        );
        guess.split_off((generated.len() - self.consumed).min(guess.len()))
    }

    pub fn step(&mut self, generated: &[Token], logits: &mut Logits) -> Result<()> {
        match self.look_ahead(generated)? {
            Some(token) => logits.keep_only([token]),
            None => logits.mask(self.matcher.compute_mask_or_eos().map_err(explain)?.as_slice()),
        }
        // A grammar's range of tokens can hold an end token, which would cut the text short.
        let ends = vocab::end_tokens();
        if ends.iter().any(|&end| !logits.is_banned(end)) && !self.is_complete(generated)? {
            logits.ban(ends);
        }
        Ok(())
    }

    pub fn rewind(&mut self, generated: &[Token]) -> Result<()> {
        let position = generated.len();
        let still_forced = self.forced.iter().skip(position).take_while(|token| token.is_some());
        self.forced.truncate(position + still_forced.count());
        if self.consumed > position {
            if self.matcher.rollback(self.consumed - position).is_err() {
                self.matcher = self.fresh.clone();
                self.matcher.consume_tokens(generated).map_err(explain)?;
            }
            self.matcher.invalidate_bias_cache();
            self.consumed = position;
        }
        Ok(())
    }

    /// Whether the text could end here.
    pub fn is_complete(&mut self, generated: &[Token]) -> Result<bool> {
        let is_forced = self.look_ahead(generated)?.is_some();
        Ok(!is_forced && (self.matcher.is_stopped() || self.matcher.is_accepting()?))
    }

    /// The next token if it is forced. Otherwise the matcher is up to date.
    fn look_ahead(&mut self, generated: &[Token]) -> Result<Option<Token>> {
        if self.forced.len() <= generated.len() {
            self.matcher.consume_tokens(&generated[self.consumed..]).map_err(explain)?;
            self.consumed = generated.len();
            self.forced.resize(generated.len(), None);
            if !self.matcher.is_stopped() {
                self.forced.extend(self.matcher.compute_ff_tokens().into_iter().map(Some));
            }
            self.forced.resize(self.forced.len().max(generated.len() + 1), None);
        }
        Ok(self.forced[generated.len()])
    }
}

/// llguidance's message, in words that fit a plugin.
fn explain(error: impl std::fmt::Display) -> Error {
    let message = format!("{error:#}");
    match message.split("<non-verbose/>").next().unwrap_or_default().trim() {
        text if text.contains("coerce_one_of") => "the branches of a `oneOf` overlap; use `anyOf`",
        text if text.contains("NoExtensionBias") => "no token can continue a text that fits",
        text => text,
    }
    .into()
}
