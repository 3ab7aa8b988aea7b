//! Searches the text of a few tokens for phrases, and for what may grow into one.

#[derive(Default)]
pub struct Matcher {
    /// Sorted, and none begins with another, so that a binary search finds the only one that can match.
    phrases: Vec<String>,
    ignore_case: bool,
}

/// With the index of the token in which it begins.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Found {
    Whole(usize),
    /// The longest ending that may grow into a phrase, which can be empty.
    Prefix(usize),
}

impl Matcher {
    pub fn new(phrases: &[String], ignore_case: bool) -> Self {
        let mut matcher = Self { phrases: Vec::new(), ignore_case };
        for phrase in phrases {
            let mut folded = String::new();
            phrase.chars().for_each(|c| matcher.fold(c, &mut folded));
            matcher.phrases.push(folded);
        }
        matcher.phrases.sort_unstable();
        matcher.phrases.dedup_by(|longer, shorter| longer.starts_with(&**shorter));
        matcher
    }

    pub fn search(&self, texts: &[Vec<u8>]) -> Found {
        let (text, owners, unfinished) = self.decode(texts);
        let mut prefix = None;
        for (offset, _) in text.char_indices() {
            let rest = &text[offset..];
            let after = self.phrases.partition_point(|phrase| **phrase <= *rest);
            if after > 0 && rest.starts_with(&*self.phrases[after - 1]) {
                return Found::Whole(owners[offset]);
            }
            if self.phrases.get(after).is_some_and(|phrase| phrase.starts_with(rest)) {
                prefix = prefix.or(Some(owners[offset]));
            }
        }
        Found::Prefix(prefix.or(unfinished).unwrap_or(texts.len()))
    }

    /// The folded text, the token in which each of its bytes began, and the token in which an
    /// unfinished last character began.
    fn decode(&self, texts: &[Vec<u8>]) -> (String, Vec<usize>, Option<usize>) {
        let bytes = texts.concat();
        let sources = texts.iter().enumerate();
        let sources: Vec<usize> =
            sources.flat_map(|(i, text)| text.iter().map(move |_| i)).collect();
        let (mut text, mut owners, mut offset) = (String::new(), Vec::new(), 0);
        for chunk in bytes.utf8_chunks() {
            for character in chunk.valid().chars() {
                self.fold(character, &mut text);
                owners.resize(text.len(), sources[offset]);
                offset += character.len_utf8();
            }
            match str::from_utf8(&bytes[offset..]) {
                Ok(_) => {}
                Err(error) if error.error_len().is_none() => {
                    return (text, owners, Some(sources[offset]));
                }
                Err(_) => {
                    text.push(char::REPLACEMENT_CHARACTER);
                    owners.resize(text.len(), sources[offset]);
                    offset += chunk.invalid().len();
                }
            }
        }
        (text, owners, None)
    }

    /// Through upper case, so that `ς` meets `σ` and `ß` meets `ss`.
    fn fold(&self, character: char, text: &mut String) {
        if self.ignore_case {
            let upper = character.to_lowercase().flat_map(char::to_uppercase);
            text.extend(upper.flat_map(char::to_lowercase));
        } else {
            text.push(character);
        }
    }
}
