//! Numbers as they are written, so that 0.07 is a multiple of 0.01.

use std::cmp::Ordering;

use logitbox_sdk::serde_json::Number;

/// `coefficient` × 10^`exponent`, where the coefficient doesn't end in 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Decimal {
    pub coefficient: i128,
    pub exponent: i32,
}

impl Decimal {
    pub const ZERO: Self = Self { coefficient: 0, exponent: 0 };
    pub const ONE: Self = Self { coefficient: 1, exponent: 0 };

    fn new(mut coefficient: i128, mut exponent: i32) -> Self {
        if coefficient == 0 {
            return Self::ZERO;
        }
        while coefficient % 10 == 0 {
            (coefficient, exponent) = (coefficient / 10, exponent + 1);
        }
        Self { coefficient, exponent }
    }

    pub fn whole(value: i128) -> Self {
        Self::new(value, 0)
    }

    /// The fewest digits that read back as `value`, which must be finite.
    pub fn shortest(value: f64) -> Self {
        let text = format!("{value:e}");
        let (mantissa, exponent) = text.split_once('e').expect("the format has one");
        let decimals = mantissa.split_once('.').map_or(0, |(_, decimals)| decimals.len());
        let coefficient = mantissa.replace('.', "").parse().expect("17 digits at most");
        Self::new(coefficient, exponent.parse::<i32>().expect("3 digits at most") - decimals as i32)
    }

    /// As a validator compares it with a 64-bit integer.
    pub fn of_float(value: f64) -> Self {
        let is_among_integers = (2f64.powi(53)..=2f64.powi(64)).contains(&value.abs());
        if is_among_integers { Self::whole(value as i128) } else { Self::shortest(value) }
    }

    pub fn of(number: &Number) -> Self {
        let float = || Self::of_float(number.as_f64().unwrap_or_default());
        number.as_i128().map_or_else(float, Self::whole)
    }

    pub fn to_float(self) -> f64 {
        format!("{}e{}", self.coefficient, self.exponent).parse().expect("it is a number")
    }

    pub fn negated(self) -> Self {
        Self { coefficient: -self.coefficient, ..self }
    }

    /// Times 10^`places`.
    pub fn shifted(self, places: i32) -> Self {
        Self::new(self.coefficient, self.exponent + places)
    }

    pub fn is_whole(self) -> bool {
        self.exponent >= 0
    }

    /// It saturates, far past 64 bits.
    pub fn floor(self) -> i128 {
        let power = 10i128.saturating_pow(self.exponent.unsigned_abs());
        let floor = match self.is_whole() {
            true => self.coefficient.saturating_mul(power),
            false => self.coefficient.div_euclid(power),
        };
        floor.clamp(-1 << 100, 1 << 100)
    }

    /// The power of ten of the first digit.
    pub fn magnitude(self) -> i32 {
        self.coefficient.unsigned_abs().checked_ilog10().unwrap_or(0) as i32 + self.exponent
    }

    /// The digit that counts 10^`place`.
    pub fn digit(self, place: i32) -> u8 {
        let power = u32::try_from(place - self.exponent).ok().and_then(|n| 10u128.checked_pow(n));
        power.map_or(0, |power| (self.coefficient.unsigned_abs() / power % 10) as u8)
    }

    /// Whether any digit from `place` down isn't 0.
    pub fn has_digits_from(self, place: i32) -> bool {
        self.coefficient != 0 && self.exponent <= place
    }

    pub fn is_multiple_of(self, step: Self) -> bool {
        let Ok(shift) = u32::try_from(self.exponent - step.exponent) else {
            return self.coefficient == 0;
        };
        (0..shift).fold(self.coefficient % step.coefficient, |rest, _| rest * 10 % step.coefficient)
            == 0
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let sign = self.coefficient.signum();
        let size = |value: &Self| sign * i128::from(value.magnitude());
        let lowest = self.exponent.min(other.exponent);
        let aligned =
            |value: &Self| value.coefficient * 10i128.pow((value.exponent - lowest) as u32);
        (sign.cmp(&other.coefficient.signum()))
            .then_with(|| size(self).cmp(&size(other)))
            .then_with(|| aligned(self).cmp(&aligned(other)))
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
