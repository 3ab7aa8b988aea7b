//! A search's branches, and what each move does to them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::offer::Offer;
use super::trace::Trace;
use super::{BranchId, BranchState, Explored, Move, NamedSearch, Reply};
use crate::sampling::pipeline::give_way;
use crate::sequence::{Branch, Contexts, Course, Progress};
use crate::{Emitted, Error, FinishReason, Piece, StageError, Start, Token};

pub(crate) struct Tree {
    search: NamedSearch,
    nodes: BTreeMap<BranchId, Node>,
    next_id: BranchId,
    /// Those that wait for the model.
    due: Vec<BranchId>,
    result: Option<Branch>,
    trace: Option<Trace>,
    /// In the search's own calls.
    pub spent: Duration,
}

struct Node {
    branch: Branch,
    /// From its last `Advance` until it changes.
    offer: Option<Arc<Offer>>,
    /// For each length from 0.
    prefixes: Vec<Prefix>,
    is_cut_short: bool,
}

/// A branch's first tokens.
#[derive(Default, Clone, Copy)]
struct Prefix {
    logprob: f64,
    score: f64,
    /// The last one's place in the trace.
    traced: Option<usize>,
}

impl Tree {
    /// Returns what the search has emitted too.
    pub async fn start(
        search: NamedSearch,
        root: Branch,
        start: Start<'_>,
        is_traced: bool,
    ) -> Result<(Self, Piece), Error> {
        let prefixes = vec![Prefix::default()];
        let root = Node { branch: root, offer: None, prefixes, is_cut_short: false };
        let mut tree = Self {
            search,
            nodes: BTreeMap::from([(0, root)]),
            next_id: 1,
            due: Vec::new(),
            result: None,
            trace: is_traced.then(Trace::default),
            spent: Duration::ZERO,
        };
        let (began, mut piece) = (Instant::now(), Piece::default());
        let outcome = tree.search.search.start(start).outcome().await;
        tree.end_call(began, outcome, &mut piece).map(|()| (tree, piece))
    }

    /// Goes on until the search needs the model, or has finished and gives its result.
    pub async fn take_turn(
        &mut self,
        course: &Course,
        contexts: &mut Contexts,
        progress: &mut Progress,
        piece: &mut Piece,
    ) -> Result<Option<Branch>, Error> {
        let began = Instant::now();
        self.nodes.values_mut().for_each(|node| node.branch.pipeline.begin_turn(began));
        for id in std::mem::take(&mut self.due) {
            let raw = std::mem::take(&mut progress.output_of(id).logits[0]);
            let node = self.node(id)?;
            node.branch.pipeline.show(contexts.sights(id, progress));
            node.offer = Some(Arc::new(offer(&mut node.branch, raw, course).await?));
            progress.usage.branch_tokens += 1;
        }
        let mut reply = Reply::Whether(true);
        while self.due.is_empty() {
            let called = give_way(began).await;
            let outcome = self.search.search.resume(reply).outcome().await;
            let Some(next) = self.end_call(called, outcome, piece)? else {
                let result = self.result.take();
                return result.map(Some).ok_or_else(|| self.fault("it committed no branch"));
            };
            reply = self.make(next, course, piece).await?;
            progress.usage.most_branches = progress.usage.most_branches.max(self.nodes.len());
        }
        let open = self.nodes.iter().filter(|(_, node)| node.branch.ending.is_none());
        let open = open.map(|(id, node)| (*id, &node.branch, self.due.contains(id)));
        contexts.post(open, progress);
        Ok(None)
    }

    /// The tokens that the next turn has to deal with.
    pub fn width(&self) -> usize {
        self.due.len()
    }

    /// If it was traced.
    pub fn into_explored(self, result: &Branch) -> Option<Vec<Explored>> {
        Some(self.trace?.finish(result.transcript.tokens()))
    }

    async fn make(
        &mut self,
        next: Move,
        course: &Course,
        piece: &mut Piece,
    ) -> Result<Reply, Error> {
        Ok(match next {
            Move::Fork(id) => Reply::Branch(self.fork(id).await?),
            Move::Discard(id) => self.remove(id).map(|_| Reply::Done)?,
            Move::Advance(ids) => self.advance(ids).map(|()| Reply::Whether(false))?,
            Move::Best(id, count) => Reply::Choices(self.offer(id)?.best(count)),
            Move::Draw(_, Some(number)) if !(0.0..1.0).contains(&number) => {
                return Err(self.fault(format!("it drew with {number}, which is not in [0, 1)")));
            }
            Move::Draw(id, number) => Reply::Choices(Vec::from_iter(self.offer(id)?.draw(number))),
            Move::AllowedMass(id) => Reply::LogMass(self.offer(id)?.log_mass),
            Move::MayEnd(id) => Reply::Whether(self.offer(id)?.allows_end),
            Move::Extend(id, token) => Reply::Whether(self.extend(id, token, course).await?),
            Move::Cut(id, length) => self.cut(id, length).await.map(|()| Reply::Done)?,
            Move::Reseed(id, sample) => {
                self.node(id)?.branch.pipeline.reseed(course.seed_of(sample));
                Reply::Done
            }
            Move::Inspect(id) => Reply::State(self.node(id)?.state()),
            Move::Tokens(id) => Reply::Tokens(self.node(id)?.branch.transcript.tokens().collect()),
            Move::CommitShared => {
                self.commit_shared(piece);
                Reply::Done
            }
            Move::Commit(id) => {
                self.result = Some(self.remove(id)?.branch);
                self.nodes.clear();
                Reply::Done
            }
        })
    }

    async fn fork(&mut self, id: BranchId) -> Result<BranchId, Error> {
        let Node { branch, offer, prefixes, is_cut_short } = self.node(id)?;
        let fork = Node {
            branch: branch.fork().await?,
            offer: offer.clone(),
            prefixes: prefixes.clone(),
            is_cut_short: *is_cut_short,
        };
        self.nodes.insert(self.next_id, fork);
        self.next_id += 1;
        Ok(self.next_id - 1)
    }

    fn advance(&mut self, ids: Vec<BranchId>) -> Result<(), Error> {
        for id in ids {
            let Node { branch, offer, .. } = self.node(id)?;
            if offer.is_none() && branch.ending.is_none() && !self.due.contains(&id) {
                self.due.push(id);
            }
        }
        Ok(())
    }

    async fn extend(&mut self, id: BranchId, token: Token, course: &Course) -> Result<bool, Error> {
        let offer = self.offer(id)?;
        let choice = offer.choice(token).ok_or_else(|| {
            self.fault(format!("it extended a branch by token {token}, which isn't allowed there"))
        })?;
        let node = self.nodes.get_mut(&id).ok_or_else(|| unknown(&self.search, id))?;
        node.offer = None;
        let stands = node.branch.accept(token, offer.notes(token, course.logprobs), course).await?;
        let (before, in_doubt) = (node.prefixes[node.prefixes.len() - 1], node.branch.in_doubt);
        node.prefixes.push(Prefix {
            logprob: before.logprob + f64::from(choice.logprob),
            score: before.score + f64::from(choice.score),
            traced: self.trace.as_mut().map(|trace| trace.add(before.traced, choice, in_doubt)),
        });
        node.prefixes.truncate(node.branch.transcript.len() + 1);
        node.is_cut_short = node.branch.ending == Some(FinishReason::Length) && !offer.allows_end;
        Ok(stands)
    }

    async fn cut(&mut self, id: BranchId, length: usize) -> Result<(), Error> {
        let Node { branch, offer, prefixes, .. } = self.node(id)?;
        let (sent, all) = (branch.transcript.released(), branch.transcript.len());
        if branch.ending.is_some() {
            return Err(self.fault("it cut a branch that has ended"));
        }
        if !(sent..=all).contains(&length) {
            return Err(self.fault(format!("it cut a branch to {length}, not to {sent} to {all}")));
        }
        if length < all {
            *offer = None;
            prefixes.truncate(length + 1);
            branch.cut(all - length).await?;
        }
        Ok(())
    }

    /// Every branch must agree, or one could be left holding a token that the client has.
    fn commit_shared(&mut self, piece: &mut Piece) {
        let Some(first) = self.nodes.values().next().map(|node| &node.branch.transcript) else {
            return;
        };
        let free = |Node { branch, .. }: &Node| {
            let pairs = branch.transcript.tokens().zip(first.tokens());
            pairs.take(branch.transcript.unheld()).take_while(|(own, other)| own == other).count()
        };
        let count = self.nodes.values().map(free).min().unwrap_or(0);
        let mut unsent = Piece::default();
        for (index, node) in self.nodes.values_mut().enumerate() {
            node.branch.release(count, if index == 0 { piece } else { &mut unsent });
        }
    }

    fn node(&mut self, id: BranchId) -> Result<&mut Node, Error> {
        let Self { nodes, search, .. } = self;
        nodes.get_mut(&id).ok_or_else(|| unknown(search, id))
    }

    fn remove(&mut self, id: BranchId) -> Result<Node, Error> {
        self.nodes.remove(&id).ok_or_else(|| unknown(&self.search, id))
    }

    fn offer(&mut self, id: BranchId) -> Result<Arc<Offer>, Error> {
        let offer = self.node(id)?.offer.clone();
        offer.ok_or_else(|| self.fault(format!("branch {id} has ended, or hasn't advanced")))
    }

    fn fault(&self, why: impl Into<String>) -> Error {
        StageError::Failed(why.into()).of(&self.search.name)
    }

    fn end_call<T>(
        &mut self,
        began: Instant,
        outcome: Result<T, StageError>,
        piece: &mut Piece,
    ) -> Result<T, Error> {
        let (NamedSearch { name, search }, time) = (&mut self.search, began.elapsed());
        self.spent += time;
        search.took(time);
        let any = self.nodes.values().map(|node| &node.branch).chain(&self.result).next();
        let position = any.map_or(0, |branch| branch.transcript.released());
        let event = |data| Emitted { stage: name.clone(), position, data };
        piece.emitted.extend(search.take_emitted().into_iter().map(event));
        outcome.map_err(|error| error.of(name))
    }
}

impl Node {
    fn state(&self) -> BranchState {
        let length = self.branch.transcript.len();
        let Prefix { logprob, score, .. } = self.prefixes[length];
        let (ending, is_cut_short) = (self.branch.ending, self.is_cut_short);
        BranchState { length, logprob, score, ending, is_cut_short }
    }
}

/// A dead end is that branch's own affair, and the others may go on.
async fn offer(branch: &mut Branch, raw: Vec<f32>, course: &Course) -> Result<Offer, Error> {
    let forced = course.forced_at(branch.transcript.len());
    let shown = course.candidates();
    let shaped = match branch.pipeline.shape(&mut raw.clone(), forced, shown, true).await {
        Ok(shaped) => Some((shaped, branch.pipeline.logits())),
        Err(Error::NoCandidates { forced: None, .. }) => None,
        Err(error) => return Err(error),
    };
    Ok(Offer::new(raw, shaped, forced, &course.vocabulary))
}

fn unknown(search: &NamedSearch, id: BranchId) -> Error {
    let why = format!("it used branch {id}, which was discarded or never made");
    StageError::Failed(why).of(&search.name)
}
