use crate::{Logits, Stage, StageKind, Start, Token, Verdict, Work};

/// Repeat, frequency and presence penalties over one window, in which the prompt counts. With
/// `counts_output`, the last two look at the output instead.
#[derive(Default, Clone)]
pub(super) struct Penalties {
    pub last_n: usize,
    pub repeat: f32,
    pub slope: f32,
    pub counts_output: bool,
    pub frequency: f32,
    pub presence: f32,
    pub prompt_length: usize,
    /// All of it: a rewind brings back tokens that had left the window.
    pub history: Vec<Token>,
    /// Each token that counts, with its position.
    pub sorted: Vec<(Token, usize)>,
}

impl Stage for Penalties {
    fn fork(&mut self) -> Work<'_, Box<dyn Stage>> {
        Work::done(Box::new(self.clone()))
    }

    fn kind(&self) -> StageKind {
        StageKind::Adjustment
    }

    fn start<'a>(&'a mut self, start: Start<'a>) -> Work<'a, ()> {
        (self.history, self.prompt_length) = (start.prompt.to_vec(), start.prompt.len());
        Work::done(())
    }

    fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
        let window = self.history.len().saturating_sub(self.last_n);
        let newer_half = (window + self.history.len()).div_ceil(2);
        let counted = if self.counts_output { self.prompt_length } else { window };
        let first = window.min(counted);
        self.sorted.clear();
        self.sorted.extend(self.history[first..].iter().copied().zip(first..));
        self.sorted.sort_unstable();
        for repeats in self.sorted.chunk_by(|a, b| a.0 == b.0) {
            let (token, latest) = repeats[repeats.len() - 1];
            // In f64, where no finite settings can overflow into a NaN.
            let flat = match repeats.iter().filter(|(_, position)| *position >= counted).count() {
                0 => 0.0,
                count => count as f64 * f64::from(self.frequency) + f64::from(self.presence),
            };
            let repeat = match f64::from(self.repeat) {
                _ if latest < window => 1.0,
                full if latest < newer_half && full > 1.0 => {
                    1.0 + (full - 1.0) * f64::from(self.slope)
                }
                full => full,
            };
            logits.adjust(token, |logit| {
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
