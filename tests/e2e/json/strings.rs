use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::support::bytewise::bytewise;

fn format(name: &str) -> Value {
    json!({"type": "string", "format": name})
}

#[track_caller]
fn assert_takes_texts(plugin: &PreparedPlugin, schema: &Value, valid: &[&str], invalid: &[&str]) {
    let [valid, invalid] = [valid, invalid]
        .map(|texts| Vec::from_iter(texts.iter().map(|text| json!(text).to_string())));
    let [valid, invalid] =
        [&valid, &invalid].map(|texts| Vec::from_iter(texts.iter().map(String::as_str)));
    assert_takes(plugin, schema, &valid, &invalid);
}

#[test]
fn only_dates_that_exist_are_writable() {
    let plugin = bytewise("json");
    for (name, time) in [("date", ""), ("date-time", "T12:00:00Z")] {
        let mut speller = speller(&plugin, &format(name));
        let mut check = |year: u32, month: usize, day: u32| {
            let is_leap =
                year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
            let days = [0, 31, 28 + u32::from(is_leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 0];
            let text = format!("\"{year:04}-{month:02}-{day:02}{time}\"");
            assert_eq!(
                speller.takes(&text),
                year > 0 && (1..=days[month]).contains(&day),
                "{text}"
            );
        };
        (0..=13).for_each(|month| {
            [0, 1, 28, 29, 30, 31, 32].into_iter().for_each(|day| check(2023, month, day))
        });
        (1890..2030).chain((0..10_000).step_by(100)).for_each(|year| check(year, 2, 29));
    }
}

#[test]
fn a_format_has_the_values_of_its_standard() {
    let plugin = bytewise("json");
    let (longest, too_long) =
        (vec!["a".repeat(63); 4].join(".")[2..].to_owned(), vec!["a".repeat(63); 4].join("."));
    let endless = format!("12:00:00.{}Z", "1".repeat(19));
    let cases: [(&str, &[&str], &[&str]); 9] = [
        (
            "time",
            &["23:59:60Z", "05:44:60.5+05:45", "18:59:60-05:00", "07:08:09.123456789+01:00"],
            &["12:00:60Z", "23:59:60+01:00", "12:00:00", &endless],
        ),
        (
            "date-time",
            &["2016-12-31T23:59:60Z", "2015-07-01T08:59:60+09:00"],
            &["2016-12-31T23:58:60Z", "2016-12-31 10:00:00Z"],
        ),
        (
            "hostname",
            &["a.b-c.d", "xn--mnchen-3ya.de", &longest],
            &["a..b", "-a", "xn--a.de", &too_long],
        ),
        ("email", &["a.b+c@d.org", "a@[10.0.0.1]"], &["a..b@c.org", "a@", "a b@c.org"]),
        ("ipv6", &["::", "fe80::1:2", "::ffff:10.0.0.1"], &["1::2::3", "12345::", "1:2:3:4:5:6:7"]),
        (
            "uri",
            &["https://a.org:80/b?c#d", "urn:a:b"],
            &["/relative", "http://a b", "http://é.org"],
        ),
        ("uri-reference", &["../a?b", ""], &["a\\b", "%zz"]),
        ("json-pointer", &["", "/a~1b/0"], &["a", "/~2"]),
        ("regex", &["^a+$"], &["(a"]),
    ];
    for (name, valid, invalid) in cases {
        assert_takes_texts(&plugin, &format(name), valid, invalid);
    }
    for unknown in ["path", "binary", "uuid4", "password", "made-up"] {
        assert_takes(&plugin, &format(unknown), &[r#""any text""#], &["7"]);
    }
}

#[test]
fn whatever_is_written_in_a_format_fits_it_and_is_not_held() {
    let (plugin, mut random) = (bytewise("json"), ChaCha8Rng::seed_from_u64(1));
    let names = "date time date-time duration email hostname ipv4 ipv6 uuid uri uri-reference iri iri-reference \
        uri-template json-pointer relative-json-pointer";
    for name in names.split(' ') {
        let (schema, mut ended) = (format(name), 0);
        let (judge, mut speller) = (validator(&schema), speller(&plugin, &schema));
        for _ in 0..12 {
            let written = speller.babble("\"@:/.#{}a0269", 200, &mut random).unwrap();
            assert!(written.most_held.is_empty(), "{name}: {written:?}");
            assert!(
                !written.has_ended || judge.is_valid(&written.text.parse().unwrap()),
                "{name}: {written:?}"
            );
            ended += usize::from(written.has_ended);
        }
        assert!(ended > 8, "{name}: {ended}");
    }
}

#[test]
fn a_backreference_is_masked_like_its_group_so_that_the_text_ends() {
    let plugin = bytewise("json");
    let schema = json!({"type": "string", "pattern": r"^(x)?(\d)\2$"});
    let written = speller(&plugin, &schema).write(&[r#""100,000 people""#, r#""11""#]).unwrap();
    assert_eq!(written.text, r#""11""#);
}

#[test]
fn a_duration_stays_within_what_python_holds() {
    let longest = ["P999999Y9999999M99999999DT99999H9999999M999999999S", "P99999999W"];
    let overflowing = ["PT4294967296S", "PT9999999H", "P1000000000D"];
    assert_takes_texts(&bytewise("json"), &format("duration"), &longest, &[]);
    for text in overflowing {
        assert!(!speller(&bytewise("json"), &format("duration")).takes(&json!(text).to_string()));
    }
}

#[test]
fn a_pattern_is_enforced_whatever_it_looks_around() {
    let plugin = bytewise("json");
    // The first four need no hold.
    let cases: [(&str, &[&str], &[&str]); 9] = [
        (r"^(?!\.)[a-z.]+$", &["a.b", "a."], &[".a", "A"]),
        (r"^(?=.*\d)(?=.*[A-Z]).{4,}$", &["aB3d"], &["abc3", "aB3"]),
        (r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$", &["-1.5", ".5"], &["", "-.", "1e5"]),
        (r"(^a|b$)(?!c)", &["ab", "xb", "a"], &["ac", "xa"]),
        (r"^[a-z.]+(?<!\.)$", &["a.b"], &["a."]),
        (r"^((?!foo).)*$", &["fo o"], &["a foo"]),
        (r"\bcat\b", &["a cat."], &["cats"]),
        (r"^(\w)-\1$", &["a-a"], &["a-b"]),
        (r"^(?!.*\bno\b)", &["none"], &["oh no"]),
    ];
    for (index, (pattern, valid, invalid)) in cases.into_iter().enumerate() {
        let schema = json!({"type": "string", "pattern": pattern});
        assert_takes_texts(&plugin, &schema, valid, invalid);
        let written = speller(&plugin, &schema).write(&[&json!(valid[0]).to_string()]).unwrap();
        assert_eq!(written.most_held.is_empty(), index < 4, "{pattern}");
    }
}

#[test]
fn every_character_is_writable_and_none_has_a_spelling_that_escapes_its_rules() {
    let plugin = bytewise("json");
    let cases: [(Value, &[&str], &[&str]); 7] = [
        (json!({"const": "a\u{0}b"}), &[r#""a\u0000b""#], &[r#""ab""#]),
        (json!({"type": "string", "pattern": "^\\x01\\n$"}), &[r#""\u0001\n""#], &[r#""\n""#]),
        (
            json!({"type": "string", "maxLength": 2}),
            &[r#""\u00e9\ud83d\ude00""#, r#""\/é""#],
            &[r#""\ud83d""#, r#""abc""#],
        ),
        (
            json!({"properties": {"é": {"type": "integer"}}}),
            &[r#"{"é": 1}"#],
            &[r#"{"\u00e9": "s"}"#],
        ),
        (
            json!({"properties": {"a/\n": {"type": "integer"}}}),
            &[r#"{"a/\n": 1}"#],
            &[r#"{"a\/\n": "s"}"#, r#"{"a/\u000a": "s"}"#],
        ),
        (json!({"not": {"required": ["a"]}}), &[r#"{"b": "\n"}"#], &[r#"{"\u0061": 1}"#]),
        (json!({"not": {"enum": ["a", "\n"]}}), &[r#""b""#], &[r#""\u0061""#, r#""\u000A""#]),
    ];
    for (schema, valid, invalid) in cases {
        assert_takes(&plugin, &schema, valid, invalid);
    }
}
