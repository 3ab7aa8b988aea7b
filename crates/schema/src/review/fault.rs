use crate::document::Terms;

/// A value that doesn't fit. Places are counted in bytes of the generated text.
pub struct Fault {
    /// From where it must be written again.
    pub from: usize,
    /// The JSON pointer of the value.
    pub path: String,
    pub reason: String,
    /// The better ones first.
    pub remedies: Vec<Remedy>,
    /// Where the array begins, if it is one of its rules that is broken.
    pub array: Option<usize>,
    /// Whether it lies in which parts an array or object has, more than in the words of its strings.
    pub is_structural: bool,
}

/// What to write in place of the text from `at` on, so that the same fault can't come again.
pub struct Remedy {
    pub at: usize,
    pub text: &'static str,
    /// A value that follows the text.
    pub value: Option<Terms>,
}
