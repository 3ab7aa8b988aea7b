//! What samplers share: statistics, selection and cuts. Each is a vectorised pass or a few.

use crate::{BANNED, Logits, Softmax, Token, vector};

impl Logits {
    pub fn highest(&self) -> f32 {
        vector::highest(self)
    }

    /// The token with the highest logit, and the lowest id among equals.
    pub fn best(&self) -> Token {
        let highest = self.highest();
        self.tokens_where(|logit| logit == highest).first().copied().unwrap_or(0)
    }

    /// The number of tokens that aren't banned.
    pub fn count(&self) -> usize {
        let words = vector::bits(self, |logit| logit != BANNED);
        words.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn softmax(&self) -> Softmax {
        Softmax::new(self)
    }

    /// The population standard deviation of the logits that aren't banned.
    pub fn deviation(&self) -> f32 {
        // Measured from one of them, so that a large mean doesn't swallow a small spread.
        let origin = self.candidates().next().map_or(0.0, |(_, logit)| logit);
        let (mut sum, mut squares, mut kept) = (0.0, 0.0, [0.0; 1024]);
        // In two loops, because the test would keep the sums from vectorising.
        for block in self.chunks(kept.len()) {
            let kept = &mut kept[..block.len()];
            kept.copy_from_slice(block);
            vector::map(kept, |_, logit| if logit == BANNED { origin } else { logit });
            let sums = vector::sums(kept, |logit| (logit - origin, (logit - origin).powi(2)));
            (sum, squares) = (sum + sums.0, squares + sums.1);
        }
        let count = self.count() as f64;
        match squares.is_finite() {
            true => (squares / count - (sum / count).powi(2)).max(0.0).sqrt() as f32,
            false => f32::INFINITY,
        }
    }

    /// The tokens that aren't banned and whose logit passes `test`, in id order.
    pub fn tokens_where(&self, test: impl Fn(f32) -> bool) -> Vec<Token> {
        vector::ones(&vector::bits(self, |logit| test(logit) & (logit != BANNED)))
    }

    /// The best `count` tokens that aren't banned, the best first, and the lower id among equals.
    pub fn top(&self, count: usize) -> Vec<Token> {
        let (highest, mut gap) = (self.highest(), 4.0f32);
        // In widening rings, so that the long tail is seldom gathered.
        let mut tokens = loop {
            let near = self.tokens_where(|logit| highest - logit <= gap);
            if near.len() >= count || gap == f32::INFINITY {
                break near;
            }
            gap = if gap < 64.0 { gap * 1.5 } else { f32::INFINITY };
        };
        let values = &self[..];
        // Adding 0 makes -0 equal to 0.
        let logit = |token: &Token| values[*token as usize] + 0.0;
        let by_rank = |a: &Token, b: &Token| logit(b).total_cmp(&logit(a)).then(a.cmp(b));
        if count < tokens.len() {
            tokens.select_nth_unstable_by(count, by_rank);
            tokens.truncate(count);
        }
        tokens.sort_unstable_by(by_rank);
        tokens
    }

    /// Bans the tokens below `lowest` by more than its rounding, but keeps the best `at_least`, or one.
    pub fn keep_from(&mut self, lowest: f32, at_least: usize) {
        let lowest = (lowest - 1e-5).next_down().min(self.highest());
        let words = vector::bits(self, |logit| (logit >= lowest) & (logit != BANNED));
        match words.iter().map(|word| word.count_ones() as usize).sum::<usize>() < at_least {
            true => self.keep_only(self.top(at_least)),
            false => self.mask(&words),
        }
    }

    /// Bans each token whose logit fails `test`.
    pub fn retain(&mut self, test: impl Fn(f32) -> bool) {
        self.mask(&vector::bits(self, test));
    }

    /// The fewest tokens that hold more than `mass` of the probability, taking first those whose logit
    /// is nearest to `centre`, and the lower id among equals. Around the highest logit, this is top-p.
    pub fn nucleus(&self, softmax: &Softmax, centre: f32, mut mass: f64) -> Vec<Token> {
        let distance = |logit: f32| (logit - centre).abs();
        let mut kept = Vec::new();
        // Ring by ring, so that the long tail is never gathered, and only one ring is put in order.
        let (mut inner, mut outer) = (-1.0, 3.0f32);
        while inner < f32::INFINITY {
            let ring =
                self.tokens_where(|logit| (distance(logit) > inner) & (distance(logit) <= outer));
            let entry = |&token: &Token| {
                let logit = self.get(token);
                (
                    u64::from(distance(logit).to_bits()) << 32 | u64::from(token),
                    softmax.probability(logit),
                )
            };
            let mut ring: Vec<_> = ring.iter().map(entry).collect();
            let taken = take_mass(&mut ring, &mut mass);
            kept.extend(ring[..taken].iter().map(|&(key, _)| key as Token));
            if mass < 0.0 {
                break;
            }
            (inner, outer) = (outer, if outer < 64.0 { outer * 1.5 } else { f32::INFINITY });
        }
        kept
    }

    /// Rewrites each logit that isn't banned. Without branches or calls in `change`, it vectorises.
    #[inline(always)]
    pub fn map(&mut self, change: impl Fn(Token, f32) -> f32) {
        vector::map(self.as_mut_slice(), |token, logit| {
            let changed = change(token, logit);
            if logit == BANNED { BANNED } else { changed }
        });
    }

    /// Rewrites each logit that isn't banned from itself and from the same token's in `other`. The
    /// result is kept finite, so an infinite logit there neither bans a token nor fails the request.
    #[inline(always)]
    pub fn combine(&mut self, other: &[f32], change: impl Fn(f32, f32) -> f32) {
        for (logit, &theirs) in self.as_mut_slice().iter_mut().zip(other) {
            let changed = change(*logit, theirs.max(-1e30)).clamp(f32::MIN, f32::MAX);
            *logit = if *logit == BANNED { BANNED } else { changed };
        }
    }

    /// Divides by `temperature`, and shifts the best logit to 0. 0 keeps the best token alone.
    pub fn apply_temperature(&mut self, temperature: f32) {
        let (highest, factor) = (self.highest(), 1.0 / temperature);
        match factor.is_finite() {
            true => self.map(|_, logit| (logit - highest) * factor),
            false => self.keep_only([self.best()]),
        }
    }
}

/// Moves the entries with the lowest keys to the front until their weights take `mass` below 0, and
/// returns how many that is, or all. It halves the list without sorting it.
fn take_mass(entries: &mut [(u64, f32)], mass: &mut f64) -> usize {
    let weigh =
        |part: &[(u64, f32)]| part.iter().map(|&(_, weight)| f64::from(weight)).sum::<f64>();
    let (mut start, mut end) = (0, entries.len());
    if weigh(entries) > *mass {
        while end - start > 1 {
            let middle = start.midpoint(end);
            entries[start..end].select_nth_unstable_by_key(middle - start, |&(key, _)| key);
            match weigh(&entries[start..middle]) {
                weight if weight > *mass => end = middle,
                weight => (start, *mass) = (middle, *mass - weight),
            }
        }
    }
    *mass -= weigh(&entries[start..end]);
    end
}

#[test]
fn selection_skips_bans_and_breaks_ties_by_id() {
    let mut logits = Logits::new(vec![0.0, 2.0, BANNED, 2.0, 1.0, -100.0]);
    let softmax = logits.softmax();
    let nucleus = |mass| {
        let mut tokens = logits.nucleus(&softmax, 2.0, mass);
        tokens.sort();
        tokens
    };
    // The probabilities are 0.054, 0.400, 0, 0.400 and 0.147.
    assert_eq!([nucleus(0.0), nucleus(0.5), nucleus(0.9)], [vec![1], vec![1, 3], vec![1, 3, 4]]);
    assert_eq!((logits.best(), logits.count(), nucleus(1.5).len()), (1, 5, 5));
    logits.apply_temperature(0.0);
    assert_eq!(logits.tokens_where(|_| true), [1]);
}
