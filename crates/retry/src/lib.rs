//! After a rewind the model wants the same tokens again. [`DeadEnds`] turns it elsewhere.

use logitbox_sdk::prelude::*;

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
    leave_at: usize,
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

    /// Whether every token of the last step was a dead end, so that the last choice before them is one too.
    pub fn is_cornered(&self) -> bool {
        self.is_cornered
    }

    /// Call it in `accept`, with a verdict that takes back `generated[from..]`.
    pub fn reject(&mut self, generated: &[Token], from: usize, leave_at: usize) -> Verdict {
        self.pending = Some(leave_at);
        Verdict::Rewind(generated.len() - from)
    }

    /// Call it in `rewind`, whichever plugin asked for that.
    pub fn rewind(&mut self, generated: &[Token], removed: &[Token]) {
        let start = generated.len();
        for dead_end in self.known.iter_mut().filter(|dead_end| dead_end.start > start) {
            dead_end.tokens.splice(..0, removed[..dead_end.start - start].iter().copied());
            dead_end.start = start;
        }
        if let Some(leave_at) = self.pending.take() {
            // In a corner, every way on from the token at `leave_at` has been tried.
            let end =
                if self.is_cornered { (leave_at + 1).saturating_sub(start) } else { removed.len() };
            self.known.push(DeadEnd { start, tokens: removed[..end].to_vec(), leave_at });
        }
        self.is_cornered = false;
    }
}
