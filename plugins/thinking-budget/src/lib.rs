use std::collections::HashMap;
use std::sync::OnceLock;

use logitbox_sdk::prelude::*;

/// By spelling. Some models close their reasoning with one, and `tokenize` never yields them.
static CONTROL_TOKENS: OnceLock<HashMap<Vec<u8>, Token>> = OnceLock::new();

/// Closes the model's reasoning block once it has used up a budget.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ThinkingBudget {
    /// The budget of each block. 0 closes it at once.
    tokens: usize,
    /// Text that ends the reasoning when the budget is used up, just before the closing tag.
    #[serde(default)]
    #[schemars(length(max = 2000))]
    message: String,
    /// The text that opens a block. The server gives the model's own, where its template shows it.
    #[serde(default = "default_open")]
    #[schemars(length(min = 1, max = 200))]
    open: String,
    /// The text that closes it, likewise.
    #[serde(default = "default_close")]
    #[schemars(length(min = 1, max = 200))]
    close: String,
    #[serde(skip)]
    message_tokens: Vec<Token>,
    #[serde(skip)]
    closing: Vec<Token>,
    /// The state after the prompt, then after each generated token.
    #[serde(skip)]
    states: Vec<State>,
}

fn default_open() -> String {
    "<think>".into()
}

fn default_close() -> String {
    "</think>".into()
}

#[derive(Clone, Default)]
struct State {
    /// Tokens since the open block's tag.
    used: Option<usize>,
    /// Tokens of the message that have been written.
    said: usize,
    /// The newest bytes since the last tag.
    tail: Vec<u8>,
}

impl ThinkingBudget {
    fn after(&self, mut state: State, token: Token) -> State {
        let is_spent = state.used.is_some_and(|used| used >= self.tokens);
        state.said += usize::from(is_spent && self.message_tokens.get(state.said) == Some(&token));
        state.used = state.used.map(|used| used + 1);
        for byte in vocab::bytes(token) {
            state.tail.push(byte);
            let awaited = if state.used.is_some() { &self.close } else { &self.open };
            if state.tail.ends_with(awaited.as_bytes()) {
                state = State { used: state.used.is_none().then_some(0), ..State::default() };
            }
        }
        let needed = self.open.len().max(self.close.len()).max(char::MAX.len_utf8());
        state.tail.drain(..state.tail.len().saturating_sub(needed));
        state
    }

    /// What is left to force of the message and the closing tag.
    fn due(&self, sequence: &Sequence) -> Vec<Token> {
        let Some(State { used: Some(used), said, tail }) = self.states.last() else {
            return Vec::new();
        };
        let has_begun = |&count: &usize| sequence.tokens().ends_with(&self.closing[..count]);
        let written = (0..self.closing.len().min(used + 1)).rfind(has_begun).unwrap_or(0);
        let last = tail.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let in_a_character = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let unsaid = &self.message_tokens[*said..];
        match (*said, written) {
            _ if *used < self.tokens => Vec::new(),
            (0, 0) if in_a_character => Vec::new(),
            // A tag that the model began by itself needs no message.
            (0, 1..) => self.closing[written..].to_vec(),
            _ if !unsaid.is_empty() => [unsaid, &self.closing].concat(),
            _ => self.closing[written..].to_vec(),
        }
    }
}

/// Like `tokenize`, but the spelling of a control token is that token.
fn spell_tag(tag: &str) -> Result<Vec<Token>> {
    let control = |text: &str| CONTROL_TOKENS.get()?.get(text.as_bytes()).copied();
    if let Some(token) = control(tag) {
        return Ok(vec![token]);
    }
    // gpt-oss closes its reasoning with a row of tags.
    let parts = tag.split_inclusive('>').flat_map(|part| {
        let (words, tag) = part.split_at(part.rfind('<').unwrap_or(0));
        [words, tag]
    });
    if parts.clone().all(|part| part.is_empty() || control(part).is_none()) {
        return vocab::tokenize(tag);
    }
    let spell = |part| control(part).map_or_else(|| vocab::tokenize(part), |token| Ok(vec![token]));
    Ok(parts.filter(|part| !part.is_empty()).map(spell).collect::<Result<Vec<_>>>()?.concat())
}

impl Plugin for ThinkingBudget {
    fn prepare() -> Result<()> {
        let controls = vocab::tokens().filter(|&token| vocab::is_control(token));
        CONTROL_TOKENS.get_or_init(|| controls.map(|token| (vocab::bytes(token), token)).collect());
        Ok(())
    }

    fn start(&mut self, sequence: &Sequence) -> Result<()> {
        (self.message_tokens, self.closing) =
            (vocab::tokenize(&self.message)?, spell_tag(&self.close)?);
        // Only the last turn counts: a user's message may mention the tag.
        let prompt = sequence.prompt();
        let turn = &prompt[prompt.iter().rposition(|&t| vocab::is_control(t)).unwrap_or(0)..];
        let state = turn.iter().fold(State::default(), |state, &t| self.after(state, t));
        self.states = vec![State { said: 0, ..state }];
        Ok(())
    }

    fn draft(&mut self, sequence: &Sequence) -> Vec<Token> {
        self.due(sequence)
    }

    fn step(&mut self, sequence: &Sequence, logits: &mut Logits) -> Result<()> {
        if let Some(next) = self.due(sequence).first() {
            logits.keep_only([next]);
        }
        Ok(())
    }

    fn accept(&mut self, _: &Sequence, token: Token) -> Result<Verdict> {
        self.states.push(self.after(self.states.last().cloned().unwrap_or_default(), token));
        Ok(Verdict::Proceed)
    }

    fn rewind(&mut self, sequence: &Sequence, _: &[Token]) -> Result<()> {
        self.states.truncate(sequence.generated().len() + 1);
        Ok(())
    }
}

export_plugin!(ThinkingBudget);
