use crate::limits::MAX_DRAFT;

/// A wrong token costs a fraction of a pass, so a first guess is kept short.
const FIRST_LENGTH: usize = 4;
const SHORTEST: usize = 2;
const LONGEST_PAUSE: usize = 32;

/// Most stages never guess, and asking costs a call. One that is merely late loses few tokens.
const PATIENCE: usize = 8;
const SILENT_PAUSE: usize = 7;

/// How much of one stage's guesses to try: more while they hit, less and less often while they miss.
#[derive(Clone)]
pub(crate) struct DraftPacing {
    length: usize,
    /// Turns left in which the stage is not asked.
    pause: usize,
    next_pause: usize,
    /// After the first miss.
    first_pause: usize,
    /// How often it was asked in vain, until its first guess.
    silences: Option<usize>,
}

impl Default for DraftPacing {
    fn default() -> Self {
        Self { length: FIRST_LENGTH, pause: 0, next_pause: 1, first_pause: 1, silences: Some(0) }
    }
}

impl DraftPacing {
    /// For a small model, whose next guess is no worse for one miss.
    pub fn forgiving() -> Self {
        Self { next_pause: 0, first_pause: 0, ..Self::default() }
    }

    /// How many tokens the stage may guess in this turn.
    pub fn next_length(&mut self) -> usize {
        let paused = self.pause > 0;
        self.pause -= usize::from(paused);
        if paused { 0 } else { self.length }
    }

    pub fn answered(&mut self, has_guess: bool) {
        self.silences = self.silences.filter(|_| !has_guess).map(|count| count + 1);
        self.pause = match self.silences {
            Some(PATIENCE..) => SILENT_PAUSE,
            _ => 0,
        };
    }

    pub fn record(&mut self, evaluated: usize, kept: usize) {
        if kept == 0 {
            self.length = SHORTEST;
            self.pause = self.next_pause;
            self.next_pause = (2 * self.next_pause).clamp(1, LONGEST_PAUSE);
            return;
        }
        self.next_pause = self.first_pause;
        let earned = if kept == evaluated { self.length.max(2 * kept + 2) } else { 2 * kept };
        self.length = earned.min(MAX_DRAFT);
    }
}

#[test]
fn a_stage_that_never_guessed_is_asked_seldom_and_one_that_did_always() {
    let mut pacing = DraftPacing::default();
    let mut asked_in = |turns, has_guess| {
        let mut ask = || (pacing.next_length() > 0).then(|| pacing.answered(has_guess));
        (0..turns).filter_map(|_| ask()).count()
    };
    assert_eq!([asked_in(8, false), asked_in(80, false)], [8, 10]);
    assert_eq!([asked_in(8, true), asked_in(80, false)], [1, 80]);
}
