//! A place for one running sequence. The cache has a slot with the same index, and lends it more.

use crate::backend::BatchEntry;
use crate::sequence::{Origin, Progress, Sequence, Strand, StrandId};

#[derive(Default)]
pub(super) enum Occupant {
    #[default]
    Nobody,
    Here(Box<Sequence>),
    /// The sequence is taking its turn, and keeps the slot.
    Away,
}

/// What a batch still has room for.
pub(super) struct Allowance {
    pub tokens: usize,
    pub guesses: usize,
    pub outputs: usize,
}

#[derive(Default)]
pub(super) struct Slot {
    pub index: usize,
    pub occupant: Occupant,
    /// The first has this slot's own index.
    pub lanes: Vec<Lane>,
    /// Of the sequence, which may be away.
    pub origin: Origin,
    /// When it was last filled, in the scheduler's count.
    pub seating: u64,
    /// The passes that it is owed before another owner may have it.
    pub passes_owed: usize,
}

/// One of the cache's slots, as a sequence holds it for a strand.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    pub index: usize,
    /// `None` once that strand is gone.
    pub strand: Option<StrandId>,
}

impl Lane {
    /// The index of the one among `lanes` that the strand has.
    pub fn of(strand: &Strand, lanes: &[Self]) -> Option<usize> {
        lanes.iter().find(|lane| lane.strand == Some(strand.id)).map(|lane| lane.index)
    }
}

impl Slot {
    pub fn is_free(&self) -> bool {
        matches!(self.occupant, Occupant::Nobody)
    }

    pub fn is_away(&self) -> bool {
        matches!(self.occupant, Occupant::Away)
    }

    pub fn sequence(&self) -> Option<&Sequence> {
        match &self.occupant {
            Occupant::Here(sequence) => Some(sequence),
            _ => None,
        }
    }

    pub fn sequence_mut(&mut self) -> Option<&mut Sequence> {
        match &mut self.occupant {
            Occupant::Here(sequence) => Some(sequence),
            _ => None,
        }
    }

    /// None while the sequence is away.
    pub fn strands(&self) -> &[Strand] {
        self.sequence().map_or(&[], |sequence| &sequence.progress.strands)
    }

    pub fn lane_of(&self, strand: &Strand) -> Option<usize> {
        Lane::of(strand, &self.lanes)
    }

    /// Each strand that is due and has a lane, after its place in the list and that lane's index.
    pub fn due(&self) -> impl Iterator<Item = (usize, usize, &Strand)> {
        let due = self.strands().iter().enumerate().filter(|(_, strand)| strand.is_due());
        due.filter_map(|(place, strand)| Some((place, self.lane_of(strand)?, strand)))
    }

    /// Takes the sequence out, if it is here.
    pub fn replace(&mut self, occupant: Occupant) -> Option<Box<Sequence>> {
        match std::mem::replace(&mut self.occupant, occupant) {
            Occupant::Here(sequence) => Some(sequence),
            other => {
                self.occupant = other;
                None
            }
        }
    }

    /// Adds as many of a strand's tokens from `start` to the batch as `budget` allows, then of its draft.
    pub fn add_to(
        &mut self,
        batch: &mut Vec<BatchEntry>,
        (place, lane): (usize, usize),
        start: usize,
        budget: &mut Allowance,
    ) {
        let Some(Sequence { progress, .. }) = self.sequence_mut() else {
            return;
        };
        let Progress { strands, usage, evaluated, .. } = progress;
        let Strand { id: (_, context), tokens, draft, first_wanted, .. } = &mut strands[place];
        // Each lane has one logit vector of its own.
        let reach = (start + budget.tokens).min(*first_wanted + 1 + budget.outputs);
        if let Some(spare) = reach.checked_sub(tokens.len()) {
            draft.truncate(spare.min(budget.guesses));
            budget.guesses -= draft.len();
        }
        let end = reach.min(tokens.len() + draft.len());
        for (position, &token) in (start..end).zip(tokens[start..].iter().chain(&*draft)) {
            let wants_logits = position >= *first_wanted;
            batch.push(BatchEntry { slot: lane, position, token, wants_logits });
        }
        *evaluated += end - start;
        usage.companion_tokens += if *context > 0 { end - start } else { 0 };
        budget.outputs -= end.saturating_sub(*first_wanted + 1);
    }

    pub fn count_pass(&mut self) {
        self.passes_owed = self.passes_owed.saturating_sub(1);
        self.sequence_mut().into_iter().for_each(|own| own.progress.usage.forward_passes += 1);
    }
}
