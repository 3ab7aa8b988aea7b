//! A branch's record of what its stages took back.

use crate::limits::MAX_REWOUND_CANDIDATES;
use crate::{Argument, Error, Rewind, Step};

#[derive(Default, Clone)]
pub(crate) struct Rewinds {
    pub count: usize,
    pub tokens: usize,
    /// They go out with the step of the next token that stands.
    unshown: Vec<Rewind>,
    candidates: usize,
}

impl Rewinds {
    /// Keeps a rewind to be shown, without its last `in_doubt` steps.
    pub fn keep(&mut self, mut rewind: Rewind, in_doubt: usize) -> Result<(), Error> {
        let earlier = rewind.steps.iter_mut().flat_map(|step| std::mem::take(&mut step.taken_back));
        self.unshown.splice(..0, earlier);
        rewind.steps.truncate(rewind.count.saturating_sub(in_doubt));
        self.candidates += rewind.steps.iter().map(Step::candidate_count).sum::<usize>();
        self.unshown.push(rewind);
        if self.candidates <= MAX_REWOUND_CANDIDATES {
            return Ok(());
        }
        let why = format!(
            "the steps that were taken back have more than {MAX_REWOUND_CANDIDATES} candidates; \
             ask for fewer after each stage"
        );
        Err(Error::invalid(Argument::Rewinds, why))
    }

    pub fn show_in(&mut self, step: &mut Step) {
        step.taken_back = std::mem::take(&mut self.unshown);
    }
}
