//! Regular expressions for the numbers in a range. Each has a greatest length, so a number ends.

use super::decimal::Decimal;
use crate::regex::*;

/// The significant digits that tell any two 64-bit floats apart, and those that every one keeps.
pub const FLOAT_DIGITS: i32 = 17;
pub const SAFE_DIGITS: i32 = 15;

/// Zeros after `0.`, beyond the significant digits.
const LEADING_ZEROS: i32 = 7;

/// Both ends belong to it.
#[derive(Clone, Copy, PartialEq)]
pub struct Range {
    pub low: Decimal,
    pub high: Decimal,
}

impl Range {
    fn within(self, low: Decimal, high: Decimal) -> Option<Self> {
        let (low, high) = (self.low.max(low), self.high.min(high));
        (low <= high).then_some(Self { low, high })
    }

    /// `unsigned` spells a range from 0 up.
    pub fn signed(self, unsigned: impl Fn(Self) -> RegexAst) -> RegexAst {
        let mirrored = Self { low: self.high.negated(), high: self.low.negated() };
        let spell = |side: Self| side.within(Decimal::ZERO, side.high).map(&unsigned);
        if mirrored == self && self.low < Decimal::ZERO {
            return concat([optional("-"), either(spell(self))]);
        }
        let negative = spell(mirrored).filter(|_| self.low < Decimal::ZERO);
        either(spell(self).into_iter().chain(negative.map(|size| concat([literal("-"), size]))))
    }

    /// For a range from 0 up, whose ends are whole.
    pub fn integers(self) -> RegexAst {
        let (shortest, longest) = (self.low.magnitude(), self.high.magnitude());
        let between = (shortest + 1 < longest)
            .then(|| concat([digit(1, 9), any_digits(shortest + 1, longest - 1)]));
        let ends = [Some(shortest), (longest > shortest).then_some(longest)];
        either(ends.into_iter().flatten().map(|first| self.starting_at(first, 0)).chain(between))
    }

    /// For a range from 0 up: with a point, and with `digits` in all at most.
    pub fn fractions(self, digits: i32) -> RegexAst {
        let below_one = Digits { range: self, last: -(digits + LEADING_ZEROS) };
        let below_one = match self.low < Decimal::ONE {
            true => concat([literal("0"), below_one.from(-1, true, self.high < Decimal::ONE)]),
            false => RegexAst::NoMatch,
        };
        let Some(from_one) = self.within(Decimal::ONE, self.high) else {
            return below_one;
        };
        let (shortest, longest) = (from_one.low.magnitude(), from_one.high.magnitude());
        let ends = [Some(shortest), (longest > shortest).then_some(longest)];
        let ends = ends.into_iter().flatten().filter(|first| first + 2 <= digits);
        let ends = ends.map(|first| from_one.starting_at(first, first + 1 - digits));
        // The lengths between share their leading digits, which makes a start quicker.
        let between =
            (shortest + 1..longest.min(digits - 1)).rfold(RegexAst::NoMatch, |longer, first| {
                let fraction = concat([literal("."), any_digits(1, digits - 1 - first)]);
                concat([digit(0, 9), either([fraction, longer])])
            });
        let between = concat([digit(1, 9), any_digits(shortest, shortest), between]);
        either(ends.chain([between, below_one]))
    }

    /// For a range from 0 up: one digit, perhaps a fraction, and an exponent.
    pub fn scientific(self) -> RegexAst {
        let Some(Self { low, high }) = self.within(Decimal::shortest(0f64.next_up()), self.high)
        else {
            return RegexAst::NoMatch;
        };
        let (least, most) = (low.magnitude(), high.magnitude());
        // Only the first and the last exponent cut the mantissa's range short.
        let mut spans = vec![(least, least), (least + 1, most - 1), (most, most)];
        spans.truncate(if least == most { 1 } else { 3 });
        either(spans.into_iter().filter(|(first, last)| first <= last).map(|(first, last)| {
            let mantissas =
                Self { low: low.shifted(-first).max(Decimal::ONE), high: high.shifted(-last) };
            let mantissa = either([0, 1 - FLOAT_DIGITS].map(|last| mantissas.starting_at(0, last)));
            concat([mantissa, either(["e", "E"].map(literal)), exponents(first, last)])
        }))
    }

    /// The numbers whose first digit counts 10^`first`, and whose last counts 10^`last` at least.
    fn starting_at(self, first: i32, last: i32) -> RegexAst {
        let least = if first == 0 { Decimal::ZERO } else { Decimal::ONE.shifted(first) };
        match self.within(least, self.high).filter(|range| range.low.magnitude() <= first) {
            Some(range) => {
                Digits { range, last }.from(first, true, range.high.magnitude() <= first)
            }
            None => RegexAst::NoMatch,
        }
    }
}

fn exponents(least: i32, most: i32) -> RegexAst {
    let sizes = |sign, least: i32, most: i32| {
        let range = Range { low: Decimal::whole(least.into()), high: Decimal::whole(most.into()) };
        (least <= most).then(|| concat([sign, optional("0"), range.integers()]))
    };
    let positive = sizes(optional("+"), least.max(0), most);
    either(positive.into_iter().chain(sizes(literal("-"), (-most).max(1), -least)))
}

/// Writes numbers digit by digit. With `last` below 0, each has a point and a digit after it.
struct Digits {
    range: Range,
    last: i32,
}

impl Digits {
    /// The digits from `place` down, where those before equal the low end's, or the high end's.
    fn from(&self, place: i32, on_low: bool, on_high: bool) -> RegexAst {
        let on_low = on_low && self.range.low.has_digits_from(place);
        if !on_low && !on_high {
            return self.free(place);
        }
        let may_end = !on_low && (place < -1 || place < self.last);
        let end = if may_end { RegexAst::EmptyString } else { RegexAst::NoMatch };
        if place < self.last {
            return end;
        }
        let least = if on_low { self.range.low.digit(place) } else { 0 };
        let most = if on_high { self.range.high.digit(place) } else { 9 };
        let then = |first, last, on_low, on_high| {
            concat([digit(first, last), self.from(place - 1, on_low, on_high)])
        };
        let next = if least == most {
            then(least, most, on_low, on_high)
        } else {
            let (first, last) = (least + u8::from(on_low), most - u8::from(on_high));
            let edges = [
                on_low.then(|| then(least, least, true, false)),
                (first <= last).then(|| then(first, last, false, false)),
                on_high.then(|| then(most, most, false, true)),
            ];
            either(edges.into_iter().flatten())
        };
        either([end, if place == -1 { concat([literal("."), next]) } else { next }])
    }

    fn free(&self, place: i32) -> RegexAst {
        match (place, self.last) {
            (..-1, last) => any_digits(0, place + 1 - last),
            (_, 0) => any_digits(place + 1, place + 1),
            (_, last) => {
                concat([any_digits(place + 1, place + 1), literal("."), any_digits(1, -last)])
            }
        }
    }
}

fn optional(text: &str) -> RegexAst {
    repeat(literal(text), 0, Some(1))
}

fn any_digits(least: i32, most: i32) -> RegexAst {
    repeat(digit(0, 9), least as u32, Some(most as u32))
}

fn digit(least: u8, most: u8) -> RegexAst {
    let mut bits = vec![0; 8];
    (least..=most).for_each(|digit| bits[1] |= 1 << (b'0' + digit - 32));
    RegexAst::ByteSet(bits)
}

/// Every multiple of `step` without an exponent. `None` past what derivre's remainders hold.
pub fn multiples(step: Decimal) -> Option<RegexAst> {
    const LARGEST: u32 = 100_000_000;
    let mut divisor = u32::try_from(step.coefficient).ok().filter(|&divisor| divisor <= LARGEST)?;
    let places =
        u32::try_from(-step.exponent.min(0)).ok().filter(|&places| divisor == 1 || places <= 8)?;
    let mut choices = Vec::new();
    if divisor == 1 && places > 0 {
        choices.push(regex(&format!(r"[0-9]+\.[0-9]{{1,{places}}}0*")));
    } else {
        for written in (1..=places).rev() {
            let shape = regex(&format!(r"[0-9]+\.[0-9]{{{written}}}"));
            choices
                .push(concat([all([shape, RegexAst::MultipleOf(divisor, written)]), regex("0*")]));
            // A digit that isn't written is a 0, which is a multiple of 2 and of 5.
            divisor /= [2, 5].into_iter().filter(|factor| divisor % factor == 0).product::<u32>();
        }
    }
    let leading = if divisor == 1 { regex("[0-9]+") } else { RegexAst::MultipleOf(divisor, 0) };
    let zeros = literal("0".repeat(step.exponent.max(0) as usize));
    choices.push(concat([either([literal("0"), concat([leading, zeros])]), regex(r"(\.0+)?")]));
    Some(concat([regex("-?"), either(choices)]))
}
