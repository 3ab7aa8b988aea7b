//! Makes text safe to print.

use std::io::Write;

use anyhow::{Context, Result};

const SPACE: char = '␣';

/// Spells out control characters, apart from newlines and tabs.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() && !matches!(character, '\n' | '\t') {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

/// One line in which every byte shows: spaces, newlines, and parts of a character too.
pub fn visible(bytes: &[u8]) -> String {
    let mut shown = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                ' ' => shown.push(SPACE),
                SPACE => shown.extend(character.escape_unicode()),
                '"' | '\'' => shown.push(character),
                _ => shown.extend(character.escape_debug()),
            }
        }
        shown.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    shown
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let json = serde_json::to_string(value).context("cannot write the response")?;
    // JSON lets the controls from U+007F to U+009F stand as they are, and terminals act on them.
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        match character.is_control() {
            true => safe.push_str(&format!("\\u{:04x}", u32::from(character))),
            false => safe.push(character),
        }
    }
    Ok(writeln!(std::io::stdout(), "{safe}")?)
}

#[test]
fn every_byte_is_visible_and_none_acts() {
    assert_eq!(visible(" é\"\n\t\\␣".as_bytes()), r#"␣é"\n\t\\\u{2423}"#);
    assert_eq!(visible(b"\x1b[2J\xc2\x9b\xe2\x80"), r"\u{1b}[2J\u{9b}\xe2\x80");
    assert_eq!(visible("\u{202e}\u{a0}".as_bytes()), r"\u{202e}\u{a0}");
}
