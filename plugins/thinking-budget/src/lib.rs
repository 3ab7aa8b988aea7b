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
    /// The text that opens a block. The prompt may end in an open one.
    #[serde(default = "default_open")]
    #[schemars(length(min = 1, max = 200))]
    open: String,
    /// The text that closes it.
    #[serde(default = "default_close")]
    #[schemars(length(min = 1, max = 200))]
    close: String,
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
    /// The newest bytes since the last tag.
    tail: Vec<u8>,
}

impl ThinkingBudget {
    fn after(&self, mut state: State, token: Token) -> State {
        state.used = state.used.map(|used| used + 1);
        for byte in vocab::bytes(token) {
            state.tail.push(byte);
            let awaited = if state.used.is_some() { &self.close } else { &self.open };
            if state.tail.ends_with(awaited.as_bytes()) {
                state = State { used: state.used.is_none().then_some(0), tail: Vec::new() };
            }
        }
        let needed = self.open.len().max(self.close.len()).max(char::MAX.len_utf8());
        state.tail.drain(..state.tail.len().saturating_sub(needed));
        state
    }

    /// What is left to force of the closing tag.
    fn due(&self, sequence: &Sequence) -> &[Token] {
        let Some(State { used: Some(used), tail }) = self.states.last() else {
            return &[];
        };
        let has_begun = |&count: &usize| sequence.tokens().ends_with(&self.closing[..count]);
        let written = (0..self.closing.len().min(used + 1)).rfind(has_begun).unwrap_or(0);
        let last = tail.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let in_a_character = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        match *used < self.tokens || (written == 0 && in_a_character) {
            true => &[],
            false => &self.closing[written..],
        }
    }
}

impl Plugin for ThinkingBudget {
    fn prepare() -> Result<()> {
        let controls = vocab::tokens().filter(|&token| vocab::is_control(token));
        CONTROL_TOKENS.get_or_init(|| controls.map(|token| (vocab::bytes(token), token)).collect());
        Ok(())
    }

    fn start(&mut self, sequence: &Sequence) -> Result<()> {
        self.closing = match CONTROL_TOKENS.get().and_then(|all| all.get(self.close.as_bytes())) {
            Some(&control) => vec![control],
            None => vocab::tokenize(&self.close)?,
        };
        // Only the last turn counts: a user's message may mention the tag.
        let prompt = sequence.prompt();
        let turn = &prompt[prompt.iter().rposition(|&t| vocab::is_control(t)).unwrap_or(0)..];
        self.states = vec![turn.iter().fold(State::default(), |state, &t| self.after(state, t))];
        Ok(())
    }

    fn draft(&mut self, sequence: &Sequence) -> Vec<Token> {
        self.due(sequence).to_vec()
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
