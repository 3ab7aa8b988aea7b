use logitbox_retry::DeadEnds;
use logitbox_sdk::prelude::*;

/// Within the defaults of `held_tokens` and `rewound_tokens`.
const MOST_HELD: usize = 256;
const MOST_REWOUND: usize = 1000;

/// Ends a generation that has begun to repeat itself, or takes the repeats back. When it ends one,
/// it emits `{period, length}`, both in tokens.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct StopLoops {
    /// `stop` ends the generation. `rewind` goes back to the end of the first copy and takes another token, and stops only if that fails.
    action: Action,
    /// How many copies in a row make a loop.
    #[schemars(range(min = 2, max = 1000))]
    repeats: usize,
    /// The fewest tokens that they must have together, so that "ha ha ha" is none.
    #[schemars(range(min = 2, max = 10000))]
    min_length: usize,
    /// The most tokens in one copy.
    #[schemars(range(min = 1, max = 4096))]
    max_period: usize,
    /// For each period from 1, how many of the newest tokens equal the one that far before them.
    #[serde(skip)]
    runs: Vec<usize>,
    #[serde(skip)]
    dead_ends: DeadEnds,
    #[serde(skip)]
    rewound: usize,
}

#[derive(Serialize, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Action {
    Stop,
    Rewind,
}

impl Default for StopLoops {
    fn default() -> Self {
        let (runs, dead_ends) = Default::default();
        Self {
            action: Action::Stop,
            repeats: 3,
            min_length: 32,
            max_period: 256,
            runs,
            dead_ends,
            rewound: 0,
        }
    }
}

impl StopLoops {
    fn held(&self) -> usize {
        self.runs.iter().copied().max().unwrap_or(0).min(MOST_HELD)
    }
}

impl Plugin for StopLoops {
    fn start(&mut self, _: &Sequence) -> Result<()> {
        self.runs = vec![0; self.max_period];
        Ok(())
    }

    fn step(&mut self, sequence: &Sequence, logits: &mut Logits) -> Result<()> {
        self.dead_ends.avoid(sequence.generated(), logits, true);
        Ok(())
    }

    fn accept(&mut self, sequence: &Sequence, token: Token) -> Result<Verdict> {
        let (generated, held) = (sequence.generated(), self.held());
        for (run, &earlier) in self.runs.iter_mut().zip(generated.iter().rev().skip(1)) {
            *run = if earlier == token { *run + 1 } else { 0 };
        }
        let is_loop = |&(period, run): &(usize, &usize)| {
            period + run >= self.min_length.max(period * self.repeats)
        };
        let Some((period, &run)) = (1..).zip(&self.runs).find(is_loop) else {
            return Ok(if self.action == Action::Rewind {
                Verdict::Hold(self.held())
            } else {
                Verdict::Proceed
            });
        };
        let count = run.min(held + 1);
        if self.action == Action::Stop
            || self.dead_ends.is_cornered()
            || self.rewound + count > MOST_REWOUND
        {
            host::emit(&json!({"period": period, "length": period + run}))?;
            return Ok(Verdict::Stop);
        }
        self.rewound += count;
        Ok(self.dead_ends.reject(generated, generated.len() - count, generated.len() - count))
    }

    fn rewind(&mut self, sequence: &Sequence, removed: &[Token]) -> Result<()> {
        let newest_first = || sequence.generated().iter().rev();
        for (period, run) in (1..).zip(&mut self.runs) {
            *run =
                newest_first().zip(newest_first().skip(period)).take_while(|(a, b)| a == b).count();
        }
        self.dead_ends.rewind(sequence.generated(), removed);
        Ok(())
    }
}

export_plugin!(StopLoops);
