//! Seeded mutation of the inputs of our own parsers. `scripts/fuzz` runs many more rounds.

mod gbnf;
mod import;
mod options;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::*;

type Random = ChaCha8Rng;

/// A generator for each round. `FUZZ_SCALE` multiplies their number, and `FUZZ_SEED` picks others.
fn rounds(count: u64) -> impl Iterator<Item = Random> {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let first = setting("FUZZ_SEED").unwrap_or(0) << 32;
    (first..first + count * setting("FUZZ_SCALE").unwrap_or(1)).map(Random::seed_from_u64)
}

fn awkward_value(random: &mut Random) -> Value {
    let values = json!([
        null, true, false, 0, 1, -1, 2, 3, 7, 64, 0.5, -0.5, 1e-45, 1e-300, 3e38, 1e39, -1e300, 65536, 2147483647,
        4294967295u32, 4294967296u64, i64::MIN, u64::MAX, "", " ", "a", "\0", "é😀", "-1", "{", "[1]", "<s>", "<0x00>",
        [], [[]], [0], [""], ["a", "a"], [null], [[1, 2]], [[1e39, 1e39]], {}, {"": 0}, {"1": 1e39}, {"type": "text"},
    ]);
    values.as_array().unwrap().choose(random).unwrap().clone()
}

/// Replaces, drops or repeats one part, at any depth.
fn mutate(value: &mut Value, random: &mut Random) {
    let action = random.random_range(0..10);
    match value {
        Value::Object(fields) if !fields.is_empty() && action < 9 => {
            let name = fields.keys().nth(random.random_range(0..fields.len())).unwrap().clone();
            match action {
                0 => drop(fields.remove(&name)),
                _ => mutate(&mut fields[&name], random),
            }
        }
        Value::Array(items) if !items.is_empty() && action < 8 => {
            let place = random.random_range(0..items.len());
            match action {
                0 => drop(items.remove(place)),
                1 => items.push(items[place].clone()),
                _ => mutate(&mut items[place], random),
            }
        }
        _ => *value = awkward_value(random),
    }
}
