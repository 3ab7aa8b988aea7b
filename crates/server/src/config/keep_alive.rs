use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

/// How long an idle model stays loaded, written as Ollama takes it: seconds, or a text such as
/// `1h30m`. A negative time is for ever.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct KeepAlive(pub Duration);

impl KeepAlive {
    pub const FOR_EVER: Self = Self(Duration::MAX);
}

impl TryFrom<Value> for KeepAlive {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let spelled = |text: &str| match text.strip_prefix('-') {
            Some(rest) => humantime::parse_duration(rest).map(|time| -time.as_secs_f64()),
            None => humantime::parse_duration(text).map(|time| time.as_secs_f64()),
        };
        let seconds = match value.as_str() {
            Some(text) => spelled(text).ok().or(text.parse().ok().filter(|n: &f64| n.is_finite())),
            None => value.as_f64(),
        };
        let seconds =
            seconds.ok_or("expected seconds, or a time such as \"5m\"; -1 is for ever")?;
        Ok(Duration::try_from_secs_f64(seconds).map_or(Self::FOR_EVER, Self))
    }
}

#[test]
fn reads_what_go_reads() {
    use serde_json::json;
    let read = |value| KeepAlive::try_from(value).map(|time| time.0.as_secs_f64());
    let times =
        [(json!("1h30m"), 5400.), (json!("1.5s"), 1.5), (json!("0"), 0.), (json!(2.5), 2.5)];
    for (value, seconds) in times.into_iter().chain([(json!("5m0s"), 300.), (json!("20ms"), 0.02)])
    {
        assert_eq!(read(value), Ok(seconds));
    }
    for value in [json!(-1), json!("-1m"), json!("-1"), json!(1e300)] {
        assert_eq!(KeepAlive::try_from(value), Ok(KeepAlive::FOR_EVER));
    }
    assert!([json!("soon"), json!("NaN"), json!(true)].into_iter().all(|v| read(v).is_err()));
}
