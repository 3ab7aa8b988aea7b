//! Runs one sequence's stages in order, draws, and merges their verdicts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future;
use parking_lot::Mutex;

use super::distribution::Distribution;
use super::logits::BANNED;
use super::pacing::DraftPacing;
use super::settings::RAW;
use crate::{
    Emitted, Error, FinishReason, Logits, NamedStage, Needs, RandomStream, Shape, Sights, Stage,
    StageError, StageKind, StageView, Start, Step, Token, Verdict, Vocabulary, Work,
};

/// No stage can have this name, so none shares the draw's stream.
const DRAW_STREAM: &str = "";

/// A turn yields after this long, so that the scheduler can move it off its thread.
const QUICK_TURN: Duration = Duration::from_millis(5);

pub(crate) struct Pipeline {
    links: Vec<Link>,
    logits: Logits,
    /// Banned before the first stage.
    suppressed: Vec<Token>,
    draws: RandomStream,
    /// Tokens accepted and not taken back.
    position: usize,
    emitted: Vec<Emitted>,
    /// The link whose guess is pending.
    drafter: Option<usize>,
    /// The link that took the prompt's end back.
    healer: Option<usize>,
    turn_began: Instant,
}

/// What all stages start with.
#[derive(Clone, Copy)]
pub(crate) struct Opening<'a> {
    pub prompt: &'a [Token],
    pub max_tokens: usize,
    pub seed: u64,
    pub sample: usize,
    pub shape: Shape,
    pub vocabulary: &'a Vocabulary,
}

/// What running the stages gives beside the logits.
#[derive(Default)]
pub(crate) struct Shaped {
    pub views: Vec<StageView>,
    /// The logits as the first native cut got them, if that was asked for and there is one.
    pub before_cuts: Option<Vec<f32>>,
    /// For the draw.
    pub number: f64,
}

/// What the stages made of a token.
pub(crate) struct Ruling {
    pub verdict: Verdict,
    /// The link whose verdict that is.
    pub winner: usize,
    /// How many of the newest tokens a policy holds or wants back.
    pub in_doubt: usize,
}

struct Link {
    name: String,
    is_native: bool,
    is_policy: bool,
    stage: Box<dyn Stage>,
    /// What this stage held at each position, which is how far it may rewind from there.
    holds: Vec<usize>,
    pacing: DraftPacing,
    /// With its forks.
    spent: Arc<Mutex<Duration>>,
}

/// The bookkeeping around one call of a stage.
struct StageCall<'a> {
    position: usize,
    emitted: &'a mut Vec<Emitted>,
    began: Instant,
}

impl<'a> Opening<'a> {
    pub fn start(&self, name: &str) -> Start<'a> {
        let Self { prompt, max_tokens, seed, sample, shape, .. } = *self;
        Start { prompt, max_tokens, random: RandomStream::new(seed, name), sample, shape }
    }

    #[cfg(test)]
    pub fn of_test(prompt: &'a [Token], seed: u64) -> Self {
        static EMPTY: std::sync::LazyLock<Vocabulary> =
            std::sync::LazyLock::new(|| Vocabulary::new([], Vec::new()));
        Self { prompt, max_tokens: 100, seed, sample: 0, shape: Shape::MADE_UP, vocabulary: &EMPTY }
    }
}

impl Pipeline {
    /// Each added stage starts while it holds what `wait_for_turn` returns. Returns each stage's name
    /// and needs too.
    pub async fn start<Permit>(
        stages: Vec<NamedStage>,
        mut opening: Opening<'_>,
        wait_for_turn: impl Fn() -> Result<Permit, Error>,
    ) -> Result<(Self, Vec<(String, Needs)>), Error> {
        let mut links = Vec::from_iter(stages.into_iter().map(Link::new));
        let mut needs =
            Vec::from_iter(links.iter().map(|own| (own.name.clone(), Needs::default())));
        let mut in_turn = Vec::from_iter(links.iter_mut().zip(&mut needs));
        in_turn.sort_by_key(|(link, _)| !link.stage.may_take_back());
        let mut emitted = Vec::new();
        for (link, (name, needs)) in in_turn {
            let _permit = (!link.is_native).then(&wait_for_turn).transpose()?;
            let call = StageCall { position: 0, emitted: &mut emitted, began: Instant::now() };
            let outcome = link.stage.start(opening.start(name)).outcome().await;
            call.end(link, outcome)?;
            *needs = link.stage.take_needs();
            let Opening { prompt, shape, vocabulary, .. } = &mut opening;
            needs.check(prompt, shape, vocabulary).map_err(|error| error.of(name))?;
            *prompt = &prompt[..prompt.len() - needs.taken_back];
        }
        let pipeline = Self {
            links,
            logits: Logits::default(),
            suppressed: opening.vocabulary.suppressed().to_vec(),
            draws: RandomStream::new(opening.seed, DRAW_STREAM),
            position: 0,
            emitted,
            drafter: None,
            healer: needs.iter().position(|(_, own)| own.taken_back > 0),
            turn_began: Instant::now(),
        };
        Ok((pipeline, needs))
    }

    pub async fn fork(&mut self) -> Result<Self, Error> {
        let mut links = Vec::new();
        for link in &mut self.links {
            let call = StageCall::begin(self.turn_began, self.position, &mut self.emitted).await;
            let outcome = link.stage.fork().outcome().await;
            links.push(Link {
                stage: call.end(link, outcome)?,
                name: link.name.clone(),
                is_native: link.is_native,
                is_policy: link.is_policy,
                holds: link.holds.clone(),
                pacing: link.pacing.clone(),
                spent: Arc::clone(&link.spent),
            });
        }
        Ok(Self {
            links,
            logits: Logits::default(),
            suppressed: self.suppressed.clone(),
            draws: self.draws.clone(),
            emitted: self.emitted.clone(),
            ..*self
        })
    }

    pub fn mark_policy(&mut self, names: &[String]) {
        self.links.iter_mut().for_each(|link| link.is_policy = names.contains(&link.name));
    }

    pub fn has_added_stages(&self) -> bool {
        self.links.iter().any(|link| !link.is_native)
    }

    pub fn name_of(&self, link: usize) -> &str {
        &self.links[link].name
    }

    pub fn reseed(&mut self, seed: u64) {
        self.draws = RandomStream::new(seed, DRAW_STREAM);
        for link in &mut self.links {
            link.stage.reseed(RandomStream::new(seed, &link.name));
        }
    }

    /// With those of each stage, or none.
    pub fn show(&mut self, sights: Vec<Sights>) {
        self.links.iter_mut().zip(sights).for_each(|(link, own)| link.stage.show(own));
    }

    /// For a text that doesn't begin with what was taken back of the prompt.
    pub fn unhealed(&self) -> Error {
        let why = "it took back the prompt's end, and then allowed other text in its place";
        StageError::Failed(why.into()).of(self.healer.map_or("", |link| &self.links[link].name))
    }

    pub fn begin_turn(&mut self, now: Instant) {
        self.turn_began = now;
    }

    /// The guess of the first stage that has one, cut to what its record earns and to `room`.
    pub async fn draft(
        &mut self,
        room: usize,
        vocabulary: &Vocabulary,
    ) -> Result<Vec<Token>, Error> {
        for (index, link) in self.links.iter_mut().enumerate() {
            let length = link.pacing.next_length().min(room);
            if length == 0 {
                continue;
            }
            let call = StageCall::begin(self.turn_began, self.position, &mut self.emitted).await;
            let outcome = link.stage.draft().outcome().await;
            let mut guess = call.end(link, outcome.and_then(|guess| known(guess, vocabulary)))?;
            link.pacing.answered(!guess.is_empty());
            if !guess.is_empty() {
                guess.truncate(length);
                self.drafter = Some(index);
                return Ok(guess);
            }
        }
        Ok(Vec::new())
    }

    /// Of the pending guess, `evaluated` tokens were tried and the first `kept` were drawn.
    pub fn rate_draft(&mut self, evaluated: usize, kept: usize) {
        if let Some(index) = self.drafter.take().filter(|_| evaluated > 0) {
            self.links[index].pacing.record(evaluated, kept);
        }
    }

    /// Runs every stage on the model's logits, and draws a token unless one is `forced`.
    /// With `inspect` it also returns that many candidates after each stage. It empties `raw`.
    pub async fn sample(
        &mut self,
        raw: &mut Vec<f32>,
        forced: Option<Token>,
        inspect: Option<usize>,
    ) -> Result<(Token, Option<Step>), Error> {
        let Shaped { views, number, .. } = self.shape(raw, forced, inspect, false).await?;
        let chosen = forced.unwrap_or_else(|| Distribution::new(self.logits()).draw(number));
        let (forced, taken_back) = (forced.is_some(), Vec::new());
        let step = |_| Step { stages: views, draw: number, chosen, forced, taken_back };
        Ok((chosen, inspect.map(step)))
    }

    /// As the last `shape` left them.
    pub fn logits(&self) -> &[f32] {
        self.logits.values()
    }

    /// Like `sample`, but it stops before the draw.
    pub async fn shape(
        &mut self,
        raw: &mut Vec<f32>,
        forced: Option<Token>,
        inspect: Option<usize>,
        wants_before_cuts: bool,
    ) -> Result<Shaped, Error> {
        let mut before_cuts = None;
        self.logits.load(raw)?;
        let raw = self.logits.values();
        let mut views: Vec<_> =
            inspect.iter().map(|&n| StageView::new(RAW, raw, None, n)).collect();
        // The forced token, with the last logit that it had.
        let mut protected = forced.map(|token| (token, raw[token as usize]));
        let mut cut = forced.filter(|token| self.suppressed.contains(token));
        self.suppressed.iter().for_each(|&token| self.logits.overwrite(token, BANNED));
        if !self.logits.has_candidates() {
            return Err(Error::Internal("the model suppresses every token that it allows".into()));
        }
        for link in &mut self.links {
            if wants_before_cuts && link.stage.kind() == StageKind::Cut {
                before_cuts.get_or_insert_with(|| self.logits.values().to_vec());
            }
            // A native cut may not stop a branch, yet a later plugin must get its say.
            if let Some((token, logit)) = protected.filter(|_| !link.is_native) {
                self.logits.overwrite(token, logit);
            }
            let call =
                StageCall::begin(self.turn_began, self.position + 1, &mut self.emitted).await;
            let outcome = link.stage.step(&mut self.logits).outcome().await;
            call.end(link, outcome)?;
            let values = self.logits.values();
            let left = forced.map(|token| (token, values[token as usize]));
            let bans_forced = left.is_some_and(|(_, logit)| logit == BANNED);
            match bans_forced {
                true => cut = forced,
                false => protected = left,
            }
            if !self.logits.has_candidates() || (bans_forced && !link.is_native) {
                return Err(Error::NoCandidates { stage: link.name.clone(), forced });
            }
            views.extend(inspect.map(|limit| StageView::new(&link.name, values, cut, limit)));
        }
        // A forced token uses a number up too, so that forcing what was drawn changes nothing.
        Ok(Shaped { views, before_cuts, number: self.draws.next_unit() })
    }

    /// Gives the token to every stage.
    pub async fn accept(&mut self, token: Token) -> Result<Ruling, Error> {
        self.position += 1;
        let mut ruling = Ruling { verdict: Verdict::Proceed { hold: 0 }, winner: 0, in_doubt: 0 };
        for (index, link) in self.links.iter_mut().enumerate() {
            let call = StageCall::begin(self.turn_began, self.position, &mut self.emitted).await;
            let outcome = link.stage.accept(token).outcome().await;
            let outcome = outcome.and_then(|verdict| link.record(verdict));
            let verdict = call.end(link, outcome)?;
            let (rank, count) = precedence(verdict);
            if (rank, count) > precedence(ruling.verdict) {
                (ruling.verdict, ruling.winner) = (verdict, index);
            }
            if link.is_policy {
                ruling.in_doubt = ruling.in_doubt.max(count);
            }
        }
        Ok(ruling)
    }

    pub async fn rewind(&mut self, count: usize) -> Result<(), Error> {
        self.position -= count;
        self.emitted.retain(|value| value.position <= self.position);
        for link in &mut self.links {
            link.holds.truncate(self.position + 1);
        }
        self.tell_all(|stage| stage.rewind(count)).await
    }

    pub async fn finish(&mut self, reason: FinishReason) -> Result<(), Error> {
        self.tell_all(|stage| stage.finish(reason)).await
    }

    /// Hands over what the stages emitted for the first `released` tokens.
    pub fn take_emitted(&mut self, released: usize) -> Vec<Emitted> {
        let ready = self.emitted.partition_point(|e| e.position <= released);
        self.emitted.drain(..ready).collect()
    }

    pub fn time_in_added_stages(&self) -> Duration {
        self.links.iter().filter(|link| !link.is_native).map(|link| *link.spent.lock()).sum()
    }

    async fn tell_all(
        &mut self,
        tell: impl Fn(&mut dyn Stage) -> Work<'_, ()>,
    ) -> Result<(), Error> {
        for link in &mut self.links {
            let call = StageCall::begin(self.turn_began, self.position, &mut self.emitted).await;
            let outcome = tell(link.stage.as_mut()).outcome().await;
            call.end(link, outcome)?;
        }
        Ok(())
    }
}

/// Yields in a slow turn, which many quick calls can add up to. Returns the time at which it goes on.
pub(crate) async fn give_way(turn_began: Instant) -> Instant {
    let now = Instant::now();
    if now - turn_began <= QUICK_TURN {
        return now;
    }
    future::yield_now().await;
    Instant::now()
}

fn known(guess: Vec<Token>, vocabulary: &Vocabulary) -> Result<Vec<Token>, StageError> {
    match guess.iter().find(|token| !vocabulary.tokens().contains(token)) {
        Some(token) => Err(StageError::Failed(format!("it drafted the unknown token {token}"))),
        None => Ok(guess),
    }
}

/// The rank of its kind, and the tokens that it covers.
fn precedence(verdict: Verdict) -> (u8, usize) {
    match verdict {
        Verdict::Proceed { hold } => (0, hold),
        Verdict::Stop => (1, 0),
        Verdict::Rewind(count) => (2, count),
    }
}

impl Link {
    fn new(NamedStage { name, stage }: NamedStage) -> Self {
        let (is_native, (pacing, spent)) = (stage.kind().is_native(), Default::default());
        Self { name, is_native, is_policy: false, stage, holds: vec![0], pacing, spent }
    }

    fn record(&mut self, verdict: Verdict) -> Result<Verdict, StageError> {
        verdict.check(self.holds.last().copied().unwrap_or(0))?;
        self.holds.push(verdict.hold());
        Ok(verdict)
    }
}

impl<'a> StageCall<'a> {
    async fn begin(turn_began: Instant, position: usize, emitted: &'a mut Vec<Emitted>) -> Self {
        Self { position, emitted, began: give_way(turn_began).await }
    }

    fn end<T>(self, link: &mut Link, outcome: Result<T, StageError>) -> Result<T, Error> {
        let time = self.began.elapsed();
        *link.spent.lock() += time;
        link.stage.took(time);
        for data in link.stage.take_emitted() {
            self.emitted.push(Emitted { stage: link.name.clone(), position: self.position, data });
        }
        outcome.map_err(|error| error.of(&link.name))
    }
}
