//! After a rewind the model wants the same tokens again. [`DeadEnds`] turns it elsewhere.

use logitbox_sdk::prelude::*;

/// Up to this many allowed tokens, a constraint is at work, and they are few enough to read.
const FEW_TOKENS: usize = 512;

/// Runs of tokens that led to a rewind.
#[derive(Default)]
pub struct DeadEnds {
    known: Vec<DeadEnd>,
    /// Where to leave the run that the pending rewind takes back.
    pending: Option<usize>,
    is_cornered: bool,
}

struct DeadEnd {
    /// How many generated tokens came before it.
    start: usize,
    tokens: Vec<Token>,
    text: Vec<u8>,
    leave_at: usize,
}

impl DeadEnd {
    /// What `generated` still lacks of its text, if it is on the way there by any tokens.
    fn missing_text(&self, generated: &[Token]) -> Option<&[u8]> {
        // An end token rules out the ending, and not the text before it.
        self.tokens.last().filter(|&&last| !vocab::text(last).is_empty())?;
        let mut written = generated[self.start..].iter();
        let rest = written.try_fold(&self.text[..], |rest, &t| rest.strip_prefix(&*vocab::text(t)));
        rest.filter(|rest| !rest.is_empty())
    }
}

fn text_of(tokens: &[Token]) -> Vec<u8> {
    tokens.iter().flat_map(|&token| vocab::text(token)).collect()
}

impl DeadEnds {
    /// Call it in `step`. A dead end is left at the first position from its `leave_at` on where
    /// another token is allowed, and its last token is banned.
    ///
    /// If that would leave no token, and the plugin `can_go_back`, nothing is banned: the plugin
    /// is then [cornered](Self::is_cornered), since only `accept` can ask for a rewind.
    pub fn avoid(&mut self, generated: &[Token], logits: &mut Logits, can_go_back: bool) {
        let (mut last_tokens, mut avoided) = (Vec::new(), Vec::new());
        for dead_end in &self.known {
            match dead_end.tokens.strip_prefix(&generated[dead_end.start..]) {
                Some([last]) => last_tokens.push(*last),
                Some([next, ..]) if generated.len() >= dead_end.leave_at => avoided.push(*next),
                _ => {}
            }
        }
        last_tokens.extend(self.other_spellings(generated, logits));
        avoided.extend(&last_tokens);
        self.is_cornered = false;
        if avoided.is_empty() {
            return;
        }
        let leaves_a_token =
            |banned: &[Token]| logits.candidates().any(|(token, _)| !banned.contains(&token));
        if leaves_a_token(&avoided) {
            logits.ban(avoided);
        } else if leaves_a_token(&last_tokens) || !can_go_back {
            logits.ban(last_tokens);
        } else {
            self.is_cornered = true;
        }
    }

    /// The tokens that would complete a dead end's text. Under a constraint, a model would otherwise
    /// try every way to cut that text into tokens.
    fn other_spellings(&self, generated: &[Token], logits: &Logits) -> Vec<Token> {
        let missing =
            Vec::from_iter(self.known.iter().filter_map(|end| end.missing_text(generated)));
        if missing.is_empty() || logits.count() > FEW_TOKENS {
            return Vec::new();
        }
        let completes = |&token: &Token| {
            let text = vocab::text(token);
            missing.iter().any(|rest| text.starts_with(rest))
        };
        logits.candidates().map(|(token, _)| token).filter(completes).collect()
    }

    /// Whether every token of the last step was a dead end, so that the last choice before them is one too.
    pub fn is_cornered(&self) -> bool {
        self.is_cornered
    }

    /// Call it in `accept`, with a verdict that takes back `generated[from..]`.
    pub fn reject(&mut self, generated: &[Token], from: usize, leave_at: usize) -> Verdict {
        self.pending = Some(leave_at);
        Verdict::Rewind(generated.len() - from)
    }

    /// Makes the next `reject` rule out every way on from its `leave_at`, as if all had been tried.
    pub fn give_up(&mut self) {
        self.is_cornered = true;
    }

    /// Call it in `rewind`, whichever plugin asked for that.
    pub fn rewind(&mut self, generated: &[Token], removed: &[Token]) {
        let start = generated.len();
        for dead_end in self.known.iter_mut().filter(|dead_end| dead_end.start > start) {
            let before = &removed[..dead_end.start - start];
            dead_end.tokens.splice(..0, before.iter().copied());
            dead_end.text.splice(..0, text_of(before));
            dead_end.start = start;
        }
        if let Some(leave_at) = self.pending.take() {
            // In a corner, every way on from the token at `leave_at` has been tried.
            let end =
                if self.is_cornered { (leave_at + 1).saturating_sub(start) } else { removed.len() };
            let tokens = removed[..end].to_vec();
            self.known.push(DeadEnd { start, text: text_of(&tokens), tokens, leave_at });
        }
        self.is_cornered = false;
    }
}
