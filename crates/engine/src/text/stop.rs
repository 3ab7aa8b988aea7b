#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum StopMatch {
    None,
    /// The text from this byte on could grow into a stop string.
    Partial {
        start: usize,
    },
    Whole {
        start: usize,
    },
}

/// Looks for the earliest stop string that reaches past the first `searched` bytes of `text`.
pub(crate) fn match_stop(stop: &[String], text: &[u8], searched: usize) -> StopMatch {
    let (mut whole, mut partial) = (usize::MAX, usize::MAX);
    for stop in stop.iter().map(String::as_bytes) {
        let first = (searched + 1).saturating_sub(stop.len());
        for start in (first..text.len()).filter(|&start| text[start] == stop[0]) {
            if text[start..].starts_with(stop) {
                whole = whole.min(start);
                break;
            }
            if stop.starts_with(&text[start..]) {
                partial = partial.min(start);
                break;
            }
        }
    }
    match (whole, partial) {
        (usize::MAX, usize::MAX) => StopMatch::None,
        (usize::MAX, start) => StopMatch::Partial { start },
        (start, _) => StopMatch::Whole { start },
    }
}
