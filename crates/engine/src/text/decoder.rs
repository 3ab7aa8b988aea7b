/// Decodes bytes that arrive in parts to the text that `String::from_utf8_lossy` gives for the whole.
#[derive(Default, Clone)]
pub(crate) struct Utf8Decoder {
    /// The start of a character that later bytes may complete.
    pending: Vec<u8>,
}

impl Utf8Decoder {
    pub fn push(&mut self, bytes: &[u8], text: &mut String) {
        self.pending.extend_from_slice(bytes);
        let last = self.pending.utf8_chunks().last();
        let tail = last.map_or(&[][..], |chunk| chunk.invalid());
        let unfinished = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        let whole = self.pending.len() - if unfinished { tail.len() } else { 0 };
        text.push_str(&String::from_utf8_lossy(&self.pending[..whole]));
        self.pending.drain(..whole);
    }

    pub fn finish(&mut self, text: &mut String) {
        text.push_str(&String::from_utf8_lossy(&self.pending));
        self.pending.clear();
    }
}

#[test]
fn any_split_gives_the_lossy_text_of_the_whole() {
    let bytes = b"a\xF0\x9F\x98\x80\xC3\xA9\xFF\xE2\x82b\xF0\x9F";
    for size in 1..bytes.len() {
        let (mut decoder, mut text) = (Utf8Decoder::default(), String::new());
        for part in bytes.chunks(size) {
            decoder.push(part, &mut text);
        }
        decoder.finish(&mut text);
        assert_eq!(text, String::from_utf8_lossy(bytes));
    }
}
