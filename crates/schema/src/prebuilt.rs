//! The regular expressions that nearly every schema needs. They are built once, for the snapshot.

use std::sync::LazyLock;

use logitbox_constraint::llguidance::derivre::RegexBuilder;

use crate::number::Numbers;
use crate::regex::*;

/// One character of a JSON string, in any spelling. A surrogate comes only in a pair.
const SPELLED_CHARACTER: &str = concat!(
    r#"[^"\\\x00-\x1F]|\\["\\/bfnrt]|\\u([0-9A-CEFa-cef][0-9A-Fa-f]{3}|[Dd][0-7][0-9A-Fa-f]{2}"#,
    r"|[Dd][89ABab][0-9A-Fa-f]{2}\\u[Dd][C-Fc-f][0-9A-Fa-f]{2})",
);

/// Each expression is a reference, which only a copy of `builder` can follow.
pub struct Prebuilt {
    pub builder: RegexBuilder,
    pub character: RegexAst,
    pub spelled_character: RegexAst,
    pub integer: RegexAst,
    pub number: RegexAst,
}

pub static PREBUILT: LazyLock<Prebuilt> = LazyLock::new(|| {
    let mut builder = RegexBuilder::new();
    let mut build = |regex| RegexAst::ExprRef(builder.mk(&regex).expect("it is well-formed"));
    let character = build(regex("(?s:.)"));
    // The builder remembers how it quoted this.
    build(quoted(repeat(character.clone(), 0, None)));
    Prebuilt {
        character,
        spelled_character: build(regex(SPELLED_CHARACTER)),
        integer: build(Numbers::unbounded(true)),
        number: build(Numbers::unbounded(false)),
        builder,
    }
});
