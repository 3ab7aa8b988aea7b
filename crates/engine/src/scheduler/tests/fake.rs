//! A backend whose logits are a hash of a slot's tokens, so a cache that is wrong in any way changes them.

use std::ops::Range;
use std::rc::Rc;

use super::*;
use crate::backend::{BatchEntry, PassTaps, Saved};
use crate::limits::SEGMENT_TOKENS;

/// Large beside what the store adds to each segment.
pub const TOKEN_BYTES: usize = 1024;

pub const ALL_SLOTS: usize = 14;

/// With a clone of `in_use`, which so counts them.
type Cell = (Token, Rc<()>);

pub struct FakeBackend {
    slots: [Vec<Rc<Cell>>; ALL_SLOTS],
    in_use: Rc<()>,
    most_in_use: usize,
    capacity: usize,
    memory: Memory,
    rows: Vec<Vec<f32>>,
    /// Whether the last pass kept any layer. A state is the logits again.
    has_states: bool,
    pub broken: bool,
    pub evaluated: usize,
    pub restored: usize,
    pub free_memory: Option<usize>,
}

fn hash(tokens: &[Token]) -> u64 {
    let mut hasher = DefaultHasher::new();
    tokens.hash(&mut hasher);
    hasher.finish()
}

/// What the model keeps of a token under any steering.
pub fn steered(token: Token) -> Token {
    token + 100
}

pub fn logits_after(tokens: &[Token]) -> Vec<f32> {
    let mut random = ChaCha8Rng::seed_from_u64(hash(tokens));
    (0..VOCABULARY_SIZE).map(|_| random.random_range(0.0..60.0)).collect()
}

impl FakeBackend {
    pub fn new(memory: Memory, capacity: usize) -> Self {
        let (
            slots,
            in_use,
            most_in_use,
            rows,
            has_states,
            broken,
            evaluated,
            restored,
            free_memory,
        ) = Default::default();
        Self {
            slots,
            in_use,
            most_in_use,
            capacity,
            memory,
            rows,
            has_states,
            broken,
            evaluated,
            restored,
            free_memory,
        }
    }

    pub fn tokens(&self, slot: usize) -> Vec<Token> {
        self.slots[slot].iter().map(|cell| cell.0).collect()
    }

    pub fn cells_in_use(&self) -> usize {
        Rc::strong_count(&self.in_use) - 1
    }

    fn push(&mut self, slot: usize, position: usize, token: Token) {
        assert!(position == self.slots[slot].len() && self.free_cells() > 0);
        self.slots[slot].push(Rc::new((token, Rc::clone(&self.in_use))));
        self.most_in_use = self.most_in_use.max(self.cells_in_use());
    }
}

impl Backend for FakeBackend {
    fn evaluate(&mut self, batch: &[BatchEntry], taps: &PassTaps) -> Result<(), String> {
        let is_tapped = !(taps.layers.is_empty() && taps.steering.is_empty());
        let is_solo = batch.iter().all(|entry| entry.slot == batch[0].slot);
        assert!(!is_tapped || is_solo || self.memory != Memory::Recurrent);
        assert!(batch.len() <= BATCH_TOKENS);
        let outputs = batch.iter().filter(|entry| entry.wants_logits).count();
        assert!(outputs <= self.slots.len() + BATCH_EXTRA_OUTPUTS);
        self.evaluated += batch.len();
        self.rows.clear();
        self.has_states = !taps.layers.is_empty();
        for (row, &BatchEntry { slot, position, token, wants_logits }) in batch.iter().enumerate() {
            let is_steered = taps.steering.iter().any(|(rows, _)| rows.contains(&row));
            self.push(slot, position, if is_steered { steered(token) } else { token });
            self.rows.push(if wants_logits {
                logits_after(&self.tokens(slot))
            } else {
                Vec::new()
            });
        }
        if self.broken { Err("broken".into()) } else { Ok(()) }
    }

    fn logits(&self, row: usize) -> &[f32] {
        &self.rows[row]
    }

    fn state(&self, _: usize, row: usize) -> Option<&[f32]> {
        self.has_states.then(|| &self.rows[row][..])
    }

    fn through_head(&self, states: &[&[f32]]) -> Result<Vec<Vec<f32>>, String> {
        Ok(states.iter().map(|state| state.to_vec()).collect())
    }

    fn memory(&self) -> Memory {
        self.memory
    }

    fn capacity(&self) -> usize {
        self.capacity
    }

    fn free_memory(&self) -> Option<usize> {
        self.free_memory
    }

    fn free_cells(&self) -> usize {
        self.capacity - self.cells_in_use()
    }

    fn bytes_taken(&self) -> usize {
        self.most_in_use * TOKEN_BYTES
    }

    fn truncate(&mut self, slot: usize, keep: usize) -> usize {
        let reach = match self.memory {
            Memory::Whole => usize::MAX,
            Memory::SlidingWindow => 20,
            Memory::Recurrent => 0,
        };
        let keep = if self.slots[slot].len() - keep > reach { 0 } else { keep };
        self.slots[slot].truncate(keep);
        keep
    }

    fn fork(&mut self, from: usize, to: usize, length: usize) {
        assert!(self.memory == Memory::Whole && self.slots[to].is_empty());
        self.slots[to] = self.slots[from][..length].to_vec();
    }

    /// The hash of all that comes before, and then the tokens.
    fn save(
        &mut self,
        slot: usize,
        positions: Range<usize>,
        has_room: impl FnOnce(usize) -> bool,
    ) -> Option<Saved> {
        let (tokens, size) = (self.tokens(slot), positions.len() * TOKEN_BYTES);
        match self.memory {
            Memory::Whole => assert!(positions.len() <= SEGMENT_TOKENS),
            _ => assert_eq!(positions.end, tokens.len()),
        }
        let mut bytes = hash(&tokens[..positions.start]).to_le_bytes().to_vec();
        bytes.extend(tokens[positions.clone()].iter().map(|&token| token as u8));
        bytes.resize(size, 0);
        has_room(size).then(|| Saved { bytes, positions: positions.map(|at| at as u32).collect() })
    }

    fn restore(&mut self, slot: usize, saved: &Saved, positions: Range<usize>) -> bool {
        let ((before, tokens), start) = (saved.bytes.split_at(8), saved.positions[0] as usize);
        assert_eq!(before, hash(&self.tokens(slot)[..start]).to_le_bytes());
        assert!(self.memory == Memory::Whole || positions.len() == saved.positions.len());
        if positions.len() > self.free_cells() {
            return false;
        }
        self.restored += positions.len();
        positions.for_each(|position| self.push(slot, position, tokens[position - start].into()));
        true
    }
}
