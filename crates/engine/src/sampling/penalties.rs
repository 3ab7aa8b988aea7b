use crate::{Logits, Stage, Start, Token, Verdict, Work};

/// Repeat, frequency and presence penalties over one window, in which the prompt counts.
#[derive(Default)]
pub(super) struct Penalties {
    pub last_n: usize,
    pub repeat: f32,
    pub frequency: f32,
    pub presence: f32,
    /// All of it: a rewind brings back tokens that had left the window.
    pub history: Vec<Token>,
    pub sorted_window: Vec<Token>,
}

impl Stage for Penalties {
    fn start<'a>(&'a mut self, start: Start<'a>) -> Work<'a, ()> {
        self.history = start.prompt.to_vec();
        Work::done(())
    }

    fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
        let window = &self.history[self.history.len().saturating_sub(self.last_n)..];
        window.clone_into(&mut self.sorted_window);
        self.sorted_window.sort_unstable();
        for repeats in self.sorted_window.chunk_by(Token::eq) {
            // In f64, where no finite settings can overflow into a NaN.
            let flat = repeats.len() as f64 * f64::from(self.frequency) + f64::from(self.presence);
            let repeat = f64::from(self.repeat);
            logits.adjust(repeats[0], |logit| {
                let factor = if logit > 0.0 { 1.0 / repeat } else { repeat };
                (f64::from(logit) * factor - flat) as f32
            });
        }
        Work::done(())
    }

    fn accept(&mut self, token: Token) -> Work<'_, Verdict> {
        self.history.push(token);
        Work::done(Verdict::Proceed { hold: 0 })
    }

    fn rewind(&mut self, count: usize) -> Work<'_, ()> {
        self.history.truncate(self.history.len() - count);
        Work::done(())
    }
}
