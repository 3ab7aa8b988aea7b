//! The formats that a standard defines, from the grammars in their RFCs.

use crate::regex::*;
use crate::shape::Check;

const HEX: &str = "[0-9A-Fa-f]";
const ESCAPED: &str = "%[0-9A-Fa-f]{2}";
const HOUR: &str = "([01][0-9]|2[0-3])";

/// Fractions of a second end, within the digits that 64 bits hold.
const DIGITS: &str = "[0-9]{1,18}";

/// What an IRI may have beyond a URI: RFC 3987's `ucschar`, and in a query its `iprivate`.
const INTERNATIONAL: &str = r"[\x{A0}-\x{D7FF}\x{F900}-\x{FDCF}\x{FDF0}-\x{FFEF}\x{10000}-\x{DFFFD}\x{E1000}-\x{EFFFD}--\p{Noncharacter_Code_Point}]";
const PRIVATE: &str = r"\x{E000}-\x{F8FF}\x{F0000}-\x{FFFFD}\x{100000}-\x{10FFFD}";

/// Texts that include all of the format's, and what is left for the validator.
pub fn lookup(name: &str) -> Option<(RegexAst, Check)> {
    let exact = match name {
        "date" => regex(&date()),
        "time" => either([regex(&time()), leap_seconds(|_| "")]),
        "date-time" => date_time(),
        "duration" => regex(&duration()),
        "email" => email(),
        "ipv4" => regex(&ipv4()),
        "ipv6" => regex(&ipv6()),
        "uuid" => regex(&format!("{HEX}{{8}}(-{HEX}{{4}}){{3}}-{HEX}{{12}}")),
        "uri" => regex(&uri("", "", false)),
        "uri-reference" => regex(&uri("", "", true)),
        "iri" => regex(&uri(INTERNATIONAL, PRIVATE, false)),
        "iri-reference" => regex(&uri(INTERNATIONAL, PRIVATE, true)),
        "uri-template" => regex(&uri_template()),
        "json-pointer" => regex("(/([^~/]|~[01])*)*"),
        "relative-json-pointer" => regex("(0|[1-9][0-9]{0,17})(#|(/([^~/]|~[01])*)*)"),
        "hostname" => return Some((hostname(), Check::Punycode)),
        "idn-hostname" => {
            return Some((regex(r"[A-Za-z0-9.\-\x{80}-\x{10FFFF}]{1,253}"), Check::Whole));
        }
        "idn-email" => {
            return Some((
                regex(r#"([^\x00-\x20@]+|"[^\x00-\x1F]*")@[^\x00-\x20@]+"#),
                Check::Whole,
            ));
        }
        "regex" => return Some((any_text(), Check::Whole)),
        _ => return None,
    };
    Some((exact, Check::None))
}

/// The calendar has no year 0, and Python refuses it.
const YEAR: &str = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])";

fn date() -> String {
    let by_four = "(0[48]|[2468][048]|[13579][26])";
    let days =
        "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31";
    format!("({YEAR}-({days})|([0-9]{{2}}{by_four}|{by_four}00)-02-29)")
}

fn time() -> String {
    format!(r"{HOUR}:[0-5][0-9]:[0-5][0-9](\.{DIGITS})?([Zz]|[+-]{HOUR}:[0-5][0-9])")
}

/// A leap second ends June or December in UTC, which east of there is the next day.
fn date_time() -> RegexAst {
    let day = |is_east| if is_east { "-(01|07)-01[Tt]" } else { "-(06-30|12-31)[Tt]" };
    either([regex(&format!("{}[Tt]{}", date(), time())), concat([regex(YEAR), leap_seconds(day)])])
}

/// 23:59:60 in UTC, in each zone. Every zone is a number of quarter hours away.
fn leap_seconds(day: impl Fn(bool) -> &'static str) -> RegexAst {
    const DAY: u32 = 24 * 60;
    let clock = |minutes: u32| format!("{:02}:{:02}", minutes / 60, minutes % 60);
    let fraction = || {
        let digit = RegexAst::ByteSet(vec![0, 0x03FF_0000, 0, 0, 0, 0, 0, 0]);
        repeat(concat([literal("."), repeat(digit, 1, Some(18))]), 0, Some(1))
    };
    let at = |minutes, zone| concat([literal(clock(minutes) + ":60"), fraction(), zone]);
    let offsets = || (15..DAY).step_by(15);
    let east = offsets().map(|offset| at(offset - 1, literal(format!("+{}", clock(offset)))));
    let west = offsets().map(|offset| at(DAY - 1 - offset, literal(format!("-{}", clock(offset)))));
    let west = west.chain([at(DAY - 1, regex("[Zz]|[+-]00:00"))]);
    either([concat([regex(day(true)), either(east)]), concat([regex(day(false)), either(west)])])
}

/// Each count has the most digits with which Python's and Pydantic's durations can't overflow.
fn duration() -> String {
    let count = |unit: char, digits: u8| format!("[0-9]{{1,{digits}}}{unit}");
    // Units come in order, and none is skipped between two that are given.
    let units = |[a, b, c]: [String; 3]| format!("({a}({b}({c})?)?|{b}({c})?|{c})");
    let date = units([count('Y', 6), count('M', 7), count('D', 8)]);
    let time = units([count('H', 5), count('M', 7), count('S', 9)]);
    format!("P({date}(T{time})?|T{time}|{})", count('W', 8))
}

fn hostname() -> RegexAst {
    let label = "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?";
    all([regex(&format!(r"{label}(\.{label})*")), regex("[A-Za-z0-9.-]{1,253}")])
}

fn email() -> RegexAst {
    let atom = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+";
    let local = regex(&format!(r#"{atom}(\.{atom})*|"([ !#-\[\]-~]|\\[ -~])+""#));
    let address = regex(&format!(r"\[({}|IPv6:{})\]", ipv4(), ipv6()));
    concat([all([local, regex("[ -~]{1,64}")]), literal("@"), either([hostname(), address])])
}

fn ipv4() -> String {
    let octet = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])";
    format!(r"{octet}(\.{octet}){{3}}")
}

fn ipv6() -> String {
    let group = format!("{HEX}{{1,4}}");
    let up_to = |count: usize| match count {
        0 => String::new(),
        _ => format!("({group}(:{group}){{0,{}}})?", count - 1),
    };
    // `::` stands for one group or more, and the last two may be an IPv4 address.
    let heads = (0..6).map(|before| format!("{}::({group}:){{{}}}", up_to(before), 5 - before));
    let heads = Vec::from_iter(heads.chain([format!("({group}:){{6}}")])).join("|");
    format!("(({heads})({group}:{group}|{})|{}::{group}|{}::)", ipv4(), up_to(6), up_to(7))
}

fn uri(extra: &str, extra_in_query: &str, may_be_relative: bool) -> String {
    let character = |more: &str| format!("([A-Za-z0-9._~!$&'()*+,;={more}{extra}-]|{ESCAPED})");
    let address = format!(r"\[({}|[Vv]{HEX}+\.[A-Za-z0-9._~!$&'()*+,;=:-]+)\]", ipv6());
    let authority = format!("({}*@)?({address}|{}*)(:[0-9]*)?", character(":"), character(""));
    let path = format!("(/{}*)?", character(":@/"));
    let rooted = format!("//{authority}{path}|/({}+{path})?", character(":@"));
    let mut start = format!("[A-Za-z][A-Za-z0-9+.-]*:({rooted}|{}+{path})?", character(":@"));
    if may_be_relative {
        start += &format!("|{rooted}|{}+{path}|", character("@"));
    }
    let query = character(&format!(":@/?{extra_in_query}"));
    format!(r"({start})(\?{query}*)?(#{}*)?", character(":@/?"))
}

fn uri_template() -> String {
    let letter = format!("([A-Za-z0-9_]|{ESCAPED})");
    let variable = format!(r"{letter}(\.?{letter})*(:[1-9][0-9]{{0,3}}|\*)?");
    let plain = format!(r"[!#$&-;=?-\[\]_a-z~{INTERNATIONAL}{PRIVATE}]|{ESCAPED}");
    format!(r"({plain}|\{{[+#./;?&]?{variable}(,{variable})*\}})*")
}
