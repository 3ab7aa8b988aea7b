use logitbox_engine::StageError;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::support::bytewise::bytewise;

/// Decimals are counted in millionths, so that the test's own arithmetic is exact.
const UNIT: i64 = 1_000_000;

fn spelled(millionths: i64) -> String {
    let (sign, size) = (if millionths < 0 { "-" } else { "" }, millionths.abs());
    let text = format!("{sign}{}.{:06}", size / UNIT, size % UNIT);
    text.trim_end_matches('0').trim_end_matches('.').into()
}

/// With up to four digits, anywhere from the millions to the millionths.
fn decimal(random: &mut ChaCha8Rng) -> i64 {
    let digits = 10i64.pow(random.random_range(1..5));
    random.random_range(-digits..digits) * 10i64.pow(random.random_range(0..10))
}

/// The speller, or `None` if the schema is refused because nothing fits it.
fn started<'a>(plugin: &'a PreparedPlugin, schema: &Value) -> Option<Speller<'a>> {
    match Speller::start(plugin, json!({"schema": schema})) {
        Err(StageError::Refused(reason)) if reason.contains("no value fits") => None,
        started => Some(started.unwrap_or_else(|error| panic!("{schema}: {error}"))),
    }
}

#[test]
fn a_decimal_is_writable_exactly_when_it_fits() {
    let (plugin, mut random) = (bytewise("json"), ChaCha8Rng::seed_from_u64(1));
    let mut counts = [0, 0];
    for _ in 0..300 {
        let mut ends = [decimal(&mut random), decimal(&mut random)];
        ends.sort();
        let [low, high] =
            ends.map(|end| random.random_bool(0.8).then(|| (end, random.random_bool(0.4))));
        let steps = [1, 10_000, 250_000, 70_000, 1_500_000, UNIT, 3 * UNIT, 50 * UNIT];
        let step = random.random_bool(0.35).then(|| *steps.choose(&mut random).unwrap());
        let is_integer = random.random_bool(0.3);

        let mut schema = json!({"type": if is_integer { "integer" } else { "number" }});
        let names = [["minimum", "exclusiveMinimum"], ["maximum", "exclusiveMaximum"]];
        for (names, (end, is_open)) in
            names.iter().zip([low, high]).filter_map(|(names, end)| Some((names, end?)))
        {
            schema[names[usize::from(is_open)]] = spelled(end).parse().unwrap();
        }
        step.iter().for_each(|&step| schema["multipleOf"] = spelled(step).parse().unwrap());
        let fits = |value: i64| {
            low.is_none_or(|(low, is_open)| value > low || (value == low && !is_open))
                && high.is_none_or(|(high, is_open)| value < high || (value == high && !is_open))
                && step.is_none_or(|step| value % step == 0)
                && (!is_integer || value % UNIT == 0)
        };

        let mut speller = started(&plugin, &schema);
        for _ in 0..30 {
            let near =
                *[ends[0], ends[1], ends[0].midpoint(ends[1]), 0].choose(&mut random).unwrap();
            let grain = *[10i64.pow(random.random_range(0..9)), step.unwrap_or(UNIT)]
                .choose(&mut random)
                .unwrap();
            let value = (near / grain + random.random_range(-1..=1)) * grain;
            let takes = speller.as_mut().is_some_and(|speller| speller.takes(&spelled(value)));
            assert_eq!(takes, fits(value), "{schema} on {}", spelled(value));
            counts[usize::from(takes)] += 1;
        }
    }
    assert!(counts.iter().all(|&count| count > 2000), "{counts:?}");
}

#[test]
fn a_float_of_any_size_is_writable_exactly_when_it_fits_and_always_ends() {
    let (plugin, mut random) = (bytewise("json"), ChaCha8Rng::seed_from_u64(2));
    for _ in 0..120 {
        let mut float = || {
            let reach = *[3, 18, 300].choose(&mut random).unwrap();
            let digits =
                if random.random_bool(0.5) { random.random_range(-10.0..10.0) } else { 1.0 };
            format!("{digits}e{}", random.random_range(-reach..reach)).parse::<f64>().unwrap()
        };
        let (one, other) = (float(), float());
        let (low, high, is_open) = (one.min(other), one.max(other), random.random_bool(0.5));
        let names =
            if is_open { ["exclusiveMinimum", "exclusiveMaximum"] } else { ["minimum", "maximum"] };
        let schema = json!({"type": "number", names[0]: low, names[1]: high});
        let fits = |value: f64| {
            if is_open { low < value && value < high } else { low <= value && value <= high }
        };
        let Some(mut speller) = started(&plugin, &schema) else {
            assert!(low == high && is_open, "{schema}");
            continue;
        };
        for value in [low, high, 0.0, low.midpoint(high)]
            .into_iter()
            .flat_map(|x| [x.next_down(), x, x.next_up(), x * 10.0])
        {
            for text in [json!(value).to_string(), format!("{value:e}")] {
                // Zero has no exponent.
                assert_eq!(
                    speller.takes(&text),
                    fits(value) && text != "0e0",
                    "{schema} on {text}"
                );
            }
        }
        for favourites in ["0123456789.e-", "9.", "0."] {
            let written = speller.babble(favourites, 40, &mut random).unwrap();
            assert!(
                written.has_ended && fits(written.text.parse().unwrap()),
                "{schema}: {written:?}"
            );
        }
    }
}

#[test]
fn an_integer_has_all_of_64_bits_and_no_more() {
    let plugin = bytewise("json");
    let [least, most] = ["-9223372036854775808", "18446744073709551615"];
    assert_takes(
        &plugin,
        &json!({"type": "integer"}),
        &[least, most, "0"],
        &["-9223372036854775809", "18446744073709551616", "1.5", "01", "1e3"],
    );
    let signed = json!({"type": "integer", "minimum": i64::MIN, "exclusiveMaximum": i64::MAX});
    assert_takes(&plugin, &signed, &[least, "9223372036854775806"], &["9223372036854775807"]);
    assert_takes(
        &plugin,
        &json!({"enum": [12345678901234567890u64, 2.5]}),
        &["12345678901234567890", "2.5"],
        &["12345678901234567891", "2"],
    );
    assert_takes(
        &plugin,
        &json!({"type": "integer", "minimum": 1e30}),
        &["1e30", "2.5e+31"],
        &["9e29", most],
    );
    assert_takes(
        &plugin,
        &json!({"type": "integer", "multipleOf": 86400}),
        &["0", "172800"],
        &["172801"],
    );
    assert_takes(&plugin, &json!({"type": "integer", "multipleOf": 4096}), &["-8192"], &["8191"]);
}

#[test]
fn a_text_that_would_be_read_as_an_open_bound_is_not_writable() {
    let schema = json!({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1});
    let invalid = ["0.99999999999999999", "1e-400", "0.0", "1.0"];
    assert_takes(
        &bytewise("json"),
        &schema,
        &["0.9999999999999999", "5e-324", "0.000000000001"],
        &invalid,
    );
}
