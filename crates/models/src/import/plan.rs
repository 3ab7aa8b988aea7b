//! Which tensor of the checkpoint becomes which tensor of the GGUF file.

use std::collections::HashSet;
use std::ops::Range;

use super::checkpoint::Checkpoint;
use crate::Error;
use crate::gguf::{Encoding, Tensor};

/// Values that are converted at once, where rows keep their order. This bounds an import's memory.
const SLAB_VALUES: usize = 1 << 20;

/// How a stored tensor differs from the one that llama.cpp wants.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    None,
    /// Transformers rotates row `i` of a head with row `i + half`; llama.cpp rotates neighbours.
    Interleave {
        heads: usize,
    },
    /// It is stored with a row for each input.
    Transpose,
    /// A table that llama.cpp adds as it is, so it stays in F32. Only the first `rows` are used.
    Table {
        rows: usize,
    },
}

pub(super) struct Planned {
    pub tensor: Tensor,
    origin: Origin,
}

enum Origin {
    Stored(String, Change),
    Computed(Vec<f32>),
}

impl Planned {
    /// The ranges of rows to ask `values` for.
    pub fn slabs(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let Tensor { rows, columns, .. } = self.tensor;
        let keeps_order = matches!(self.origin, Origin::Stored(_, Change::None));
        let step = if keeps_order { SLAB_VALUES.div_ceil(columns) } else { rows };
        (0..rows).step_by(step).map(move |first| first..rows.min(first + step))
    }

    pub fn values(&self, checkpoint: &Checkpoint, rows: Range<usize>) -> Result<Vec<f32>, Error> {
        let Tensor { columns, encoding, .. } = self.tensor;
        let (name, change) = match &self.origin {
            Origin::Computed(values) => return Ok(values.clone()),
            Origin::Stored(name, change) => (name, *change),
        };
        let values = checkpoint.read(name, rows.start * columns..rows.end * columns)?;
        if encoding == Encoding::F16 && values.iter().any(|x| x.abs() > half::f16::MAX.to_f32()) {
            return Err(Error::Unsupported(format!("{name} has values too large for F16")));
        }
        Ok(match change {
            Change::None | Change::Table { .. } => values,
            Change::Interleave { heads } => {
                interleave_halves(&values, heads, if rows.len() == 1 { 1 } else { columns })
            }
            Change::Transpose => {
                let row = |row| values[row..].iter().step_by(rows.len()).copied();
                rows.clone().flat_map(row).collect()
            }
        })
    }
}

fn interleave_halves(values: &[f32], heads: usize, row_length: usize) -> Vec<f32> {
    let mut reordered = Vec::with_capacity(values.len());
    for head in values.chunks(values.len() / heads) {
        let (first, second) = head.split_at(head.len() / 2);
        for (a, b) in first.chunks(row_length).zip(second.chunks(row_length)) {
            reordered.extend_from_slice(a);
            reordered.extend_from_slice(b);
        }
    }
    reordered
}

/// It fails unless the checkpoint has exactly the tensors that the config implies.
pub(super) struct Plan<'a> {
    checkpoint: &'a Checkpoint,
    /// Of the matrices. `None` keeps the checkpoint's.
    encoding: Option<Encoding>,
    tensors: Vec<Planned>,
    accounted_for: HashSet<String>,
}

impl<'a> Plan<'a> {
    pub fn new(checkpoint: &'a Checkpoint, encoding: Option<Encoding>) -> Self {
        Self { checkpoint, encoding, tensors: Vec::new(), accounted_for: HashSet::new() }
    }

    pub fn has(&self, name: &str) -> bool {
        self.checkpoint.shape(name).is_some()
    }

    /// A model that was saved without its head lacks the prefix of its body.
    pub fn prefix<'p>(&self, usual: &'p str) -> &'p str {
        if self.checkpoint.names().any(|name| name.starts_with(usual)) { usual } else { "" }
    }

    /// `shape` is rows and columns as llama.cpp has them, or the length of a vector.
    pub fn weight(
        &mut self,
        from: &str,
        to: &str,
        shape: &[usize],
        change: Change,
    ) -> Result<(), Error> {
        self.add(self.spelled(from, "weight", "gamma"), format!("{to}.weight"), shape, change)
    }

    pub fn weight_and_bias(
        &mut self,
        from: &str,
        to: &str,
        shape: &[usize],
        change: Change,
    ) -> Result<(), Error> {
        self.weight(from, to, shape, change)?;
        let change = if change == Change::Transpose { Change::None } else { change };
        self.add(self.spelled(from, "bias", "beta"), format!("{to}.bias"), &shape[..1], change)
    }

    /// Without an output matrix llama.cpp uses the embeddings, which is what tying means. A
    /// checkpoint that says it is tied can still have a matrix of its own.
    pub fn output(
        &mut self,
        embeddings: &str,
        shape: &[usize],
        is_tied: bool,
    ) -> Result<(), Error> {
        const HEAD: &str = "lm_head.weight";
        if is_tied && (!self.has(HEAD) || self.are_equal(HEAD, &format!("{embeddings}.weight"))?) {
            self.ignore(|name| name == HEAD);
            return Ok(());
        }
        self.weight("lm_head", "output", shape, Change::None)
    }

    pub fn computed(&mut self, name: &str, values: Vec<f32>) {
        let (name, columns) = (name.to_owned(), values.len());
        let tensor = Tensor { name, rows: 1, columns, matrices: 1, encoding: Encoding::F32 };
        self.tensors.push(Planned { tensor, origin: Origin::Computed(values) });
    }

    /// For tensors that follow from other values, or that only training uses.
    pub fn ignore(&mut self, is_unused: impl Fn(&str) -> bool) {
        let unused = self.checkpoint.names().filter(|name| is_unused(name));
        self.accounted_for.extend(unused.map(str::to_owned));
    }

    pub fn finish(self, architecture: &str) -> Result<Vec<Planned>, Error> {
        match self.checkpoint.names().find(|name| !self.accounted_for.contains(*name)) {
            Some(name) => Err(Error::Unsupported(format!("{architecture} has no tensor {name}"))),
            None => Ok(self.tensors),
        }
    }

    /// Checkpoints from TensorFlow have other names for a norm's parts.
    fn spelled(&self, module: &str, usual: &str, older: &str) -> String {
        let older = format!("{module}.{older}");
        if self.has(&older) { older } else { format!("{module}.{usual}") }
    }

    fn are_equal(&self, one: &str, other: &str) -> Result<bool, Error> {
        let shape = self.checkpoint.shape(one).filter(|&s| Some(s) == self.checkpoint.shape(other));
        let count = shape.map_or(0, |shape| shape.iter().product());
        for slab in (0..count).step_by(SLAB_VALUES).map(|at| at..count.min(at + SLAB_VALUES)) {
            if self.checkpoint.read(one, slab.clone())? != self.checkpoint.read(other, slab)? {
                return Ok(false);
            }
        }
        Ok(shape.is_some())
    }

    fn add(
        &mut self,
        from: String,
        to: String,
        shape: &[usize],
        change: Change,
    ) -> Result<(), Error> {
        let mut stored = shape.to_vec();
        if change == Change::Transpose {
            stored.reverse();
        }
        let malformed = |problem| Err(Error::malformed(&self.checkpoint.folder, problem));
        match self.checkpoint.shape(&from) {
            None => return malformed(format!("the weights lack {from}")),
            Some(found) if found != stored => {
                return malformed(format!(
                    "{from} has the shape {found:?}, and config.json implies {stored:?}"
                ));
            }
            Some(_) => {}
        }
        let wanted = self.encoding.unwrap_or(self.checkpoint.encoding(&from)?);
        let (rows, columns, encoding) = match (shape, change) {
            (&[_, columns], Change::Table { rows }) => (rows, columns, Encoding::F32),
            (&[rows @ (2..), columns], _) if wanted.fits(columns) => (rows, columns, wanted),
            (&[rows @ (2..), columns], _) => (rows, columns, Encoding::F16),
            _ => (1, shape.iter().product(), Encoding::F32),
        };
        self.accounted_for.insert(from.clone());
        let tensor = Tensor { name: to, rows, columns, matrices: 1, encoding };
        self.tensors.push(Planned { tensor, origin: Origin::Stored(from, change) });
        Ok(())
    }
}
