//! Sets of numbers, and the texts that stand for them.

mod decimal;
mod spelling;

use std::rc::Rc;

pub use decimal::Decimal;
use logitbox_sdk::serde_json::Number;
use spelling::{FLOAT_DIGITS, Range, SAFE_DIGITS};

use crate::prebuilt::PREBUILT;
use crate::regex::*;
use crate::shape::Check;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Bound {
    pub number: Number,
    pub is_open: bool,
    value: Decimal,
}

impl Bound {
    pub fn new(number: Number, is_open: bool) -> Self {
        Self { value: Decimal::of(&number), number, is_open }
    }

    /// The bound of the numbers on its other side.
    pub fn opposite(&self) -> Self {
        Self { is_open: !self.is_open, ..self.clone() }
    }

    /// The first integer within it, where numbers within are greater if `sign` is 1, and less if -1.
    fn first_integer(&self, sign: i128) -> i128 {
        let value = if sign > 0 { self.value } else { self.value.negated() };
        sign * (value.floor() + i128::from(self.is_open || !value.is_whole()))
    }

    /// Likewise. A text such as 0.99999999999999999 is below 1, and yet is read as 1.
    fn first_float(&self, sign: i128) -> f64 {
        let nearest = self.value.to_float();
        let side = Decimal::of_float(nearest).cmp(&self.value) as i128 * sign;
        match (side > 0 || (side == 0 && !self.is_open), sign) {
            (true, _) => nearest,
            (false, 1) => nearest.next_up(),
            (false, _) => nearest.next_down(),
        }
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Numbers {
    low: Option<Bound>,
    high: Option<Bound>,
    pub whole: bool,
    /// Each with whether a number must be a multiple of it, or must not.
    pub steps: Vec<(Decimal, bool)>,
    pub except: Vec<Number>,
    only: Option<Rc<[Number]>>,
}

impl Numbers {
    pub fn raise_minimum(&mut self, bound: Bound) {
        let height = |bound: &Bound| (bound.value, bound.is_open);
        if self.low.as_ref().is_none_or(|low| height(low) < height(&bound)) {
            self.low = Some(bound);
        }
    }

    pub fn lower_maximum(&mut self, bound: Bound) {
        let height = |bound: &Bound| (bound.value, !bound.is_open);
        if self.high.as_ref().is_none_or(|high| height(high) > height(&bound)) {
            self.high = Some(bound);
        }
    }

    pub fn keep_only<'a>(&mut self, numbers: impl Iterator<Item = &'a Number>) {
        let is_listed = |number: &&Number| {
            self.only.as_ref().is_none_or(|only| only.iter().any(|other| equal(number, other)))
        };
        self.only = Some(numbers.filter(is_listed).cloned().collect());
    }

    /// All its numbers, if they come from a list.
    fn listed(&self) -> Option<impl Iterator<Item = &Number>> {
        Some(self.only.as_ref()?.iter().filter(|number| self.allows(number)))
    }

    /// It has no more numbers than this.
    pub fn count(&self) -> Option<usize> {
        if let Some(listed) = self.listed() {
            return Some(listed.count());
        }
        let (low, high) = self.low.as_ref().zip(self.high.as_ref())?;
        let count = u32::try_from(high.first_integer(-1) - low.first_integer(1) + 1).ok();
        count
            .filter(|&count| self.whole && !self.is_past_64_bits() && count <= 1 << 16)
            .map(|count| count as usize)
    }

    fn allows(&self, number: &Number) -> bool {
        let value = Decimal::of(number);
        let is_on = |bound: &Bound| value == bound.value && !bound.is_open;
        self.low.as_ref().is_none_or(|low| value > low.value || is_on(low))
            && self.high.as_ref().is_none_or(|high| value < high.value || is_on(high))
            && (value.is_whole() || !self.whole)
            && self.steps.iter().all(|&(step, wanted)| value.is_multiple_of(step) == wanted)
            && !self.except.iter().any(|other| equal(number, other))
    }

    /// True only if that is plain to see.
    pub fn is_empty(&self) -> bool {
        if let Some(mut listed) = self.listed() {
            return listed.next().is_none();
        }
        let is_narrow =
            self.low.as_ref().zip(self.high.as_ref()).is_some_and(|(low, high)| match self.whole {
                true if !self.is_past_64_bits() => low.first_integer(1) > high.first_integer(-1),
                _ => (low.value, low.is_open) >= (high.value, !high.is_open),
            });
        is_narrow || (self.whole && self.steps.contains(&(Decimal::ONE, false)))
    }

    /// The spellings of every number, or of every integer.
    pub fn unbounded(whole: bool) -> RegexAst {
        Self { whole, ..Self::default() }.between_bounds(false)
    }

    pub fn spellings(&self) -> (RegexAst, Check) {
        if *self == (Self { whole: self.whole, ..Self::default() }) {
            let any = if self.whole { &PREBUILT.integer } else { &PREBUILT.number };
            return (any.clone(), Check::None);
        }
        if let Some(listed) = self.listed() {
            return (either(listed.flat_map(|number| self.spellings_of(number))), Check::None);
        }
        let is_huge = self.is_past_64_bits();
        let ranges = either(self.pieces().iter().map(|piece| piece.between_bounds(is_huge)));
        if self.steps.is_empty() {
            return (ranges, Check::None);
        }
        let steps = self.steps.iter().map(|&(step, wanted)| {
            spelling::multiples(step)
                .map(|multiples| if wanted { multiples } else { not(multiples) })
        });
        let exact = steps.chain([Some(ranges.clone())]).collect::<Option<Vec<_>>>().map(all);
        let exact = exact.filter(|_| !is_huge);
        match exact.and_then(|exact| Some((matches_something(&exact)?, exact))) {
            Some((true, exact)) => (exact, Check::None),
            Some((false, _)) => (RegexAst::NoMatch, Check::None),
            None => (ranges, Check::Whole),
        }
    }

    /// An integer is never written as 1.0 unless the schema has it so: typed clients refuse that.
    fn spellings_of(&self, number: &Number) -> impl Iterator<Item = RegexAst> {
        let value = Decimal::of(number);
        let integer =
            (value.is_whole() && value.magnitude() < 20).then(|| value.floor().to_string());
        let as_given = (integer.is_none() || !self.whole).then(|| number.to_string());
        integer.into_iter().chain(as_given).map(literal)
    }

    /// The ranges that the exceptions leave.
    fn pieces(&self) -> Vec<Self> {
        let mut cuts = Vec::from_iter(self.except.iter().map(|cut| Bound::new(cut.clone(), true)));
        cuts.sort_by_key(|cut| cut.value);
        let (mut pieces, mut rest) = (Vec::new(), Self { except: Vec::new(), ..self.clone() });
        for cut in cuts {
            let mut below = rest.clone();
            below.lower_maximum(cut.clone());
            pieces.push(below);
            rest.raise_minimum(cut);
        }
        pieces.into_iter().chain([rest]).filter(|piece| !piece.is_empty()).collect()
    }

    /// Every spelling between the bounds. Most readers keep 64-bit integers, and round the rest.
    fn between_bounds(&self, is_huge: bool) -> RegexAst {
        let (low, high) = (self.low.as_ref(), self.high.as_ref());
        let (least, most) = (i128::from(i64::MIN), i128::from(u64::MAX));
        let first = low.map_or(least, |low| low.first_integer(1).max(least));
        let last = high.map_or(most, |high| high.first_integer(-1).min(most));
        let integers = Range { low: Decimal::whole(first), high: Decimal::whole(last) };
        let integers = integers.signed(Range::integers);
        if self.whole && !is_huge {
            return integers;
        }
        let first = low.map_or(f64::MIN, |low| low.first_float(1));
        let last = high.map_or(f64::MAX, |high| high.first_float(-1));
        if first > last {
            return integers;
        }
        let floats = Range { low: Decimal::shortest(first), high: Decimal::shortest(last) };
        let floats = floats.signed(|range| match (is_huge, self.steps.is_empty()) {
            (true, _) => range.scientific(),
            (false, true) => either([range.fractions(FLOAT_DIGITS), range.scientific()]),
            // A multiple must still be one once it is rounded.
            (false, false) => range.fractions(SAFE_DIGITS),
        });
        either([integers, floats])
    }

    /// Whether the bounds leave only numbers past 64-bit integers, all of which are whole.
    fn is_past_64_bits(&self) -> bool {
        self.low.as_ref().is_some_and(|low| low.first_integer(1) > u64::MAX.into())
            || self.high.as_ref().is_some_and(|high| high.first_integer(-1) < i64::MIN.into())
    }
}

fn equal(one: &Number, other: &Number) -> bool {
    Decimal::of(one) == Decimal::of(other)
}
