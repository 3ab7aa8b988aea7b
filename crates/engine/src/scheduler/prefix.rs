//! The prefix cache: which slot a sequence gets, and what it takes over from the others.

use std::cmp::Reverse;

use super::Backend;
use super::slot::Slot;
use crate::sequence::Sequence;

/// Evaluating one token takes longer than copying this many.
const COPIES_PER_EVALUATION: usize = 64;

/// The free slot with the longest prefix to reuse, else the one filled longest ago.
///
/// A short prefix, such as a system prompt, is not worth a longer conversation's cache. It is copied.
/// So is the prefix of a branch that comes back after its sibling took its place, as in a beam search.
pub(super) fn choose_slot<'a>(slots: &'a mut [Slot], sequence: &Sequence) -> Option<&'a mut Slot> {
    slots.iter_mut().filter(|slot| slot.is_free()).max_by_key(|slot| {
        let reusable = slot.reusable_by(sequence, &slot.evaluated);
        let continues = reusable == sequence.first_wanted() || 2 * reusable >= slot.evaluated.len();
        (
            if continues && !slot.is_contested_by(sequence) { reusable } else { 0 },
            Reverse((slot.seating, slot.index)),
        )
    })
}

/// Gives each sequence that has evaluated nothing yet the longest prefix that any slot holds.
pub(super) fn copy_prefixes(slots: &mut [Slot], backend: &mut impl Backend) {
    if !backend.can_truncate() {
        return;
    }
    // The earliest first, because the later ones may be waiting for it.
    let mut newcomers: Vec<_> =
        (0..slots.len()).filter(|&i| newcomer(&slots[i]).is_some()).collect();
    newcomers.sort_unstable_by_key(|&index| slots[index].seating);
    for index in newcomers {
        let Some(sequence) = newcomer(&slots[index]).filter(|_| !awaits_prefix(slots, index))
        else {
            continue;
        };
        let offers = slots.iter().map(|slot| (slot.reusable_by(sequence, &slot.evaluated), slot));
        let offers = offers.filter(|(shared, slot)| {
            is_worth_copying(&slots[index], *shared, slot, slot.evaluated.len())
        });
        if let Some((shared, source)) = offers.max_by_key(|(shared, _)| *shared) {
            backend.copy(source.index, index);
            slots[index].evaluated = source.evaluated.clone();
            slots[index].begin_from(shared, backend);
        }
    }
}

/// Whether an earlier sequence is about to evaluate a prefix that this slot's could then copy.
pub(super) fn awaits_prefix(slots: &[Slot], index: usize) -> bool {
    let follower = &slots[index];
    let Some(sequence) = newcomer(follower) else {
        return false;
    };
    slots.iter().filter(|leader| leader.seating < follower.seating).any(|leader| {
        let Some(leading) = leader.progress().filter(|leading| !leading.has_had_a_turn()) else {
            return false;
        };
        let shared = leader.reusable_by(sequence, &leading.tokens);
        shared > leader.evaluated.len()
            && is_worth_copying(follower, shared, leader, leading.tokens.len())
    })
}

fn newcomer(slot: &Slot) -> Option<&Sequence> {
    slot.sequence().filter(|sequence| sequence.progress.usage.forward_passes == 0)
}

fn is_worth_copying(target: &Slot, shared: usize, source: &Slot, source_length: usize) -> bool {
    let gain = shared.saturating_sub(target.evaluated.len());
    // A chat's next turn drops the last one's reasoning, which can be far longer than its prompt.
    let follows_up = 2 * shared >= source.prompt_tokens;
    gain > 0 && (follows_up || gain * COPIES_PER_EVALUATION >= source_length)
}
