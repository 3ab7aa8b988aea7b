//! From a generation's branches to the strands that the models evaluate, and from their outputs back
//! to what each stage asked to see.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use sha2::{Digest, Sha256};

use super::peer::{Ahead, Peer};
use super::{Branch, Progress, Strand, Taps};
use crate::cache::Claim;
use crate::limits::PEER_PATIENCE;
use crate::sampling::pacing::DraftPacing;
use crate::{BranchId, Error, Needs, Shape, Sights, StageError, Steering, Token};

pub(crate) struct Contexts {
    prompt: Vec<Token>,
    taps: Arc<Taps>,
    /// For a branch's own tokens. It differs from the companions' if they are steered.
    claim: Claim,
    companion_claim: Claim,
    companions: Vec<Follower>,
    /// The number of stages, or 0 if none watches anything.
    stages: usize,
    drafter: Option<Drafting>,
    peers: Vec<Peer>,
}

struct Follower {
    /// Its stage's place and name.
    stage: usize,
    name: String,
    prompt: Vec<Token>,
    /// `None` on the request's own model.
    peer: Option<usize>,
}

struct Drafting {
    peer: usize,
    ahead: Ahead,
    pacing: DraftPacing,
    /// When it was asked for the guess that the next pass is to check.
    asked: Option<Instant>,
    /// Its model is busy. The sequence goes on without guesses until that one has come.
    is_late: bool,
}

impl Contexts {
    /// `needs` has each stage's name and needs. `connect` gives the model of a name, or `None` if it
    /// is the request's own.
    pub fn new(
        prompt: Vec<Token>,
        claim: Claim,
        needs: Vec<(String, Needs)>,
        shape: &Shape,
        mut connect: impl FnMut(&str, &str) -> Result<Option<Peer>, Error>,
    ) -> Result<Self, Error> {
        let stages = if needs.iter().any(|(_, own)| own.watches()) { needs.len() } else { 0 };
        let (mut taps, mut steering) = (Taps::default(), Steering::default());
        let (mut companions, mut drafter, mut peers) = (Vec::new(), None, Vec::new());
        // One for each model, so that a request's companions never wait for each other's slots.
        let mut by_model = BTreeMap::new();
        let mut connect = |stage: &str, model: &str| {
            if !by_model.contains_key(model) {
                let peer = connect(stage, model)?;
                by_model.insert(model.to_owned(), peer.is_some().then_some(peers.len()));
                peers.extend(peer);
            }
            Ok::<_, Error>(by_model[model])
        };
        for (stage, (name, needs)) in needs.into_iter().enumerate() {
            let refusal = |why: &str| StageError::Refused(why.into()).of(&name);
            taps.states.extend(needs.states);
            taps.layer_logits.extend(needs.layer_logits);
            for (&layer, vector) in needs.steering.vectors() {
                steering.add(layer, vector, shape).map_err(|why| refusal(&why))?;
            }
            for companion in needs.companions {
                let peer = companion.model.map_or(Ok(None), |model| connect(&name, &model))?;
                companions.push(Follower {
                    stage,
                    name: name.clone(),
                    prompt: companion.prompt,
                    peer,
                });
            }
            let Some(wanted) = needs.drafter else { continue };
            if drafter.is_some() {
                return Err(refusal("another plugin has named a model for drafts already"));
            }
            let peer = connect(&name, &wanted.model)?;
            drafter = Some(Drafting {
                peer: peer.ok_or_else(|| refusal("a model can't draft for itself"))?,
                ahead: Ahead { most: wanted.most, min_probability: wanted.min_probability },
                pacing: DraftPacing::forgiving(),
                asked: None,
                is_late: false,
            });
        }
        let (companion_claim, mut claim) = (claim.clone(), claim);
        claim.key.variant = variant(&steering);
        let taps = Arc::new(Taps { steering: Arc::new(steering), ..taps });
        Ok(Self { prompt, taps, claim, companion_claim, companions, stages, drafter, peers })
    }

    /// The tokens that can be generated before a companion's window is full.
    pub fn room(&self, own_window: usize) -> Result<usize, Error> {
        self.companions.iter().try_fold(usize::MAX, |room, Follower { name, prompt, peer, .. }| {
            let (length, window) =
                (prompt.len(), peer.map_or(own_window, |at| self.peers[at].window));
            let why =
                || format!("its prompt has {length} tokens, but the context window holds {window}");
            let own =
                window.checked_sub(length).ok_or_else(|| StageError::Refused(why()).of(name))?;
            Ok(room.min(own))
        })
    }

    /// Then each token needs a pass of its own.
    pub fn is_watched(&self) -> bool {
        self.stages > 0
    }

    /// Replaces the strands with those of these branches. Each says whether it wants its next logits.
    pub fn post<'a>(
        &mut self,
        branches: impl Iterator<Item = (BranchId, &'a Branch, bool)>,
        progress: &mut Progress,
    ) {
        let mut local = Vec::new();
        for (id, branch, is_due) in branches {
            let strand = |context, prompt: &[Token], claim: &Claim| {
                let tokens = prompt.iter().copied().chain(branch.transcript.tokens()).collect();
                Strand::new((id, context), tokens, claim.clone(), is_due)
            };
            let own = strand(0, &self.prompt, &self.claim);
            local.push(Strand { taps: Arc::clone(&self.taps), ..own });
            for (context, Follower { prompt, peer, .. }) in (1..).zip(&self.companions) {
                let strand = strand(context, prompt, &self.companion_claim);
                match peer {
                    Some(peer) => self.peers[*peer].order(strand, None),
                    None => local.push(strand),
                }
            }
        }
        progress.replace_strands(local);
    }

    /// Leaves the result's strands, for the cache to keep.
    pub fn settle(&mut self, result: &Branch, progress: &mut Progress) {
        self.post([(0, result, false)].into_iter(), progress);
        self.peers.clear();
    }

    /// For each stage, if any watches.
    pub fn sights(&self, branch: BranchId, progress: &mut Progress) -> Vec<Sights> {
        let own = progress.output_of(branch);
        let (states, layer_logits) = (own.states.clone(), own.layer_logits.clone());
        let mut sights = vec![Sights { companions: Vec::new(), states, layer_logits }; self.stages];
        for (context, Follower { stage, peer, .. }) in (1..).zip(&self.companions) {
            let id = (branch, context);
            let logits = match peer {
                Some(peer) => self.peers[*peer].logits(id),
                None => progress.strand(id).map(|strand| &strand.output.logits[0][..]),
            };
            sights[*stage].companions.push(logits.expect("a turn waits for its strands").into());
        }
        sights
    }

    /// Has another model guess what follows `tokens`, if a stage has named one and its turn has come.
    pub fn ask_for_draft(&mut self, tokens: &[Token], room: usize) {
        let Some(Drafting { peer, ahead, pacing, asked, is_late: false }) = &mut self.drafter
        else {
            return;
        };
        let peer = &mut self.peers[*peer];
        let room = room.min(peer.window.saturating_sub(tokens.len()));
        let most = pacing.next_length().min(room).min(ahead.most);
        if most > 0 {
            let strand = Strand::new((0, 0), tokens.to_vec(), self.companion_claim.clone(), true);
            peer.order(strand, Some(Ahead { most, ..*ahead }));
            *asked = Some(Instant::now());
        }
    }

    pub fn rate_draft(&mut self, evaluated: usize, kept: usize) {
        if let Some(drafter) = &mut self.drafter
            && drafter.asked.take().is_some()
        {
            drafter.pacing.record(evaluated, kept);
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.peers.iter().any(Peer::is_awaited)
            && !self.drafter.as_ref().is_some_and(|own| own.is_late)
    }

    pub fn has_mail(&self) -> bool {
        self.peers.iter().any(Peer::has_mail)
    }

    pub fn send_mail(&mut self) {
        self.peers.iter_mut().for_each(Peer::send);
    }

    pub fn fetch_mail(&mut self, progress: &mut Progress) -> Result<(), Error> {
        for peer in &mut self.peers {
            let guess = peer.receive(&mut progress.usage)?;
            let Some(drafter) =
                self.drafter.as_mut().filter(|own| own.is_late || own.asked.is_some())
            else {
                continue;
            };
            match guess {
                Some(_) if drafter.is_late => drafter.is_late = false,
                Some(guess) => progress.strands[0].draft = guess,
                None if peer.is_awaited() => {
                    drafter.is_late |=
                        drafter.asked.take_if(|at| at.elapsed() >= PEER_PATIENCE).is_some();
                }
                None => {}
            }
        }
        Ok(())
    }
}

/// A steered sequence's states are its own, so its prefixes must serve no other.
fn variant(steering: &Steering) -> Vec<u8> {
    let mut hash = Sha256::new();
    for (layer, vector) in steering.vectors() {
        hash.update(layer.to_le_bytes());
        vector.iter().for_each(|value| hash.update(value.to_le_bytes()));
    }
    if steering.is_empty() { Vec::new() } else { hash.finalize().to_vec() }
}
