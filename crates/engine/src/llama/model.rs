use std::ffi::CString;
use std::path::Path;
use std::ptr::NonNull;

use llama_cpp_2::LlamaBackendDeviceType::{Gpu, IntegratedGpu};
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token_type::LlamaTokenAttr;
use llama_cpp_sys_2 as sys;

use super::log::{is_lack_of_memory, with_reason};
use crate::backend::Memory;
use crate::machine::free_memory;
use crate::sequence::Pooling;
use crate::text::vocabulary::Kind;
use crate::text::word_piece::WordPiece;
use crate::{ModelOptions, Token, Vocabulary};

const ALL_LAYERS: i32 = -1;

const MMAP: &str = "with `mmap = true`, a model that doesn't fit runs from its file";

/// A model's weights and vocabulary, which never change once loaded.
pub(crate) struct ModelHandle {
    wrapper: LlamaModel,
    /// The same model, for what the wrapper doesn't offer.
    pub(super) raw: NonNull<sys::llama_model>,
    pub uses_gpu: bool,
}

// SAFETY: `raw` points to the model in `wrapper`, which is `Send`.
unsafe impl Send for ModelHandle {}
// SAFETY: likewise, and llama.cpp only reads a loaded model.
unsafe impl Sync for ModelHandle {}

impl ModelHandle {
    pub fn load(path: &Path, options: &ModelOptions) -> Result<Self, String> {
        super::initialise();
        super::load_named_backend()?;
        let file_bytes = path.metadata().map_or(0, |file| file.len() as usize);
        let path = CString::new(path.as_os_str().as_encoded_bytes());
        let path = path.map_err(|error| error.to_string())?;
        // SAFETY: returns a plain struct.
        let mut params = unsafe { sys::llama_model_default_params() };
        let has_gpu = free_gpu_memory().is_some();
        params.n_gpu_layers = match options.gpu_layers {
            Some(1..) if !has_gpu => {
                return Err("gpu_layers is set, but this build finds no GPU. The cargo features \
                            cuda, metal and vulkan add the back ends, and so does GGML_BACKEND_PATH"
                    .into());
            }
            Some(layers) => layers.try_into().unwrap_or(ALL_LAYERS),
            None if has_gpu => ALL_LAYERS,
            None => 0,
        };
        let uses_gpu = params.n_gpu_layers != 0;
        // Without this empty list, llama.cpp would still send large batches to a GPU.
        let mut no_devices = [std::ptr::null_mut()];
        if !uses_gpu {
            params.devices = no_devices.as_mut_ptr();
        }
        params.use_extra_bufts = uses_gpu || super::repacking::pays(&path, options);
        if !options.mmap {
            // Writing over a mapped file would change the weights under a pass, or end the process.
            (params.load_mode, params.lazy_mode) =
                (sys::LLAMA_LOAD_MODE_NONE, sys::LLAMA_LAZY_MODE_OFF);
            let free = free_memory()?;
            if !uses_gpu && file_bytes > free {
                let (needed, free) = (file_bytes >> 20, free >> 20);
                return Err(format!(
                    "it needs {needed} MB of memory, and {free} MB are free; {MMAP}"
                ));
            }
        }
        let raw = with_reason(|| {
            // SAFETY: `path` and the list of devices outlive the call.
            NonNull::new(unsafe { sys::llama_model_load_from_file(path.as_ptr(), params) })
        })
        .map_err(|reason| match is_lack_of_memory(&reason) {
            true => format!("there is too little memory ({reason}); {MMAP}"),
            false => format!("it is damaged, incomplete or not supported: {reason}"),
        })?;
        // SAFETY: in the pinned version `LlamaModel` is a transparent owner of this very pointer.
        let wrapper = unsafe { std::mem::transmute::<NonNull<sys::llama_model>, LlamaModel>(raw) };
        // SAFETY: the model is loaded.
        if unsafe {
            sys::llama_model_has_encoder(raw.as_ptr())
                || sys::llama_model_is_diffusion(raw.as_ptr())
        } {
            return Err("encoder-decoder and diffusion models don't run here".into());
        }
        let model = Self { wrapper, raw, uses_gpu };
        model.check_settings()?;
        Ok(model)
    }

    /// llama.cpp loads a file with these, and the process ends when they are first used.
    fn check_settings(&self) -> Result<(), String> {
        // SAFETY: the model is loaded.
        if unsafe { sys::llama_model_n_ctx_train(self.raw.as_ptr()) } <= 0 {
            return Err("its context length is not from 1 to 2^31 - 1".into());
        }
        let keys =
            (0..self.wrapper.meta_count()).filter_map(|at| self.wrapper.meta_key_by_index(at).ok());
        for key in keys.filter(|key| key.ends_with("epsilon")) {
            let value =
                self.wrapper.meta_val_str(&key).ok().and_then(|text| text.parse::<f32>().ok());
            if !value.is_some_and(|value| value.is_finite() && value.is_sign_positive()) {
                return Err(format!("its {key} is not a number from 0 up"));
            }
        }
        Ok(())
    }

    pub fn trained_context(&self) -> usize {
        self.wrapper.n_ctx_train() as usize
    }

    pub fn vocabulary_size(&self) -> usize {
        self.wrapper.n_vocab() as usize
    }

    pub fn layers(&self) -> usize {
        self.wrapper.n_layer() as usize
    }

    pub fn width(&self) -> usize {
        self.wrapper.n_embd() as usize
    }

    pub fn embedding_width(&self) -> usize {
        // SAFETY: the model is loaded.
        unsafe { sys::llama_model_n_embd_out(self.raw.as_ptr()) as usize }
    }

    /// Whether every token sees the later ones too, as in BERT. Such a model can't generate.
    pub fn is_encoder(&self) -> bool {
        self.setting("attention.causal").is_some_and(|causal| causal == "false")
            || self.metadata("general.architecture").is_some_and(|name| name == "gemma-embedding")
    }

    /// The model's own, or the mean where it has none.
    pub(super) fn pooling(&self) -> sys::llama_pooling_type {
        let own = self.setting("pooling_type").and_then(|number| number.parse().ok());
        let known = sys::LLAMA_POOLING_TYPE_MEAN..=sys::LLAMA_POOLING_TYPE_RANK;
        own.filter(|own| known.contains(own)).unwrap_or(sys::LLAMA_POOLING_TYPE_MEAN)
    }

    pub fn is_reranker(&self) -> bool {
        self.pooling() == sys::LLAMA_POOLING_TYPE_RANK
    }

    /// How the outputs of a model that generates become an embedding, if they can.
    pub fn output_pooling(&self) -> Option<Pooling> {
        match self.pooling() {
            sys::LLAMA_POOLING_TYPE_MEAN => Some(Pooling::Mean),
            sys::LLAMA_POOLING_TYPE_LAST => Some(Pooling::Last),
            _ => None,
        }
    }

    pub fn memory(&self) -> Memory {
        if self.wrapper.is_recurrent() || self.wrapper.is_hybrid() || !self.can_copy_positions() {
            return Memory::Recurrent;
        }
        if self.sliding_window() > 0 { Memory::SlidingWindow } else { Memory::Whole }
    }

    /// llama.cpp aborts if it is asked for a part of this one's compressed cache.
    pub(super) fn can_copy_positions(&self) -> bool {
        self.metadata("general.architecture").is_none_or(|name| name != "deepseek4")
    }

    /// The free memory of where its cache goes.
    pub fn room_for_cache(&self, options: &ModelOptions) -> Result<usize, String> {
        let on_gpu =
            options.gpu_layers.map_or(usize::MAX, |count| count as usize).min(self.layers());
        let gpu = free_gpu_memory().filter(|_| self.uses_gpu);
        let by_gpu = gpu.map_or(usize::MAX, |free| free / on_gpu.max(1) * self.layers());
        Ok(free_memory()?.min(by_gpu))
    }

    /// One that the model was trained on, to try it with.
    pub(super) fn any_token(&self) -> Token {
        self.bos_and_eos().into_iter().flatten().next().unwrap_or(0)
    }

    /// How many tokens a sliding-window layer sees, or 0.
    pub(super) fn sliding_window(&self) -> usize {
        // SAFETY: the model is loaded.
        unsafe { sys::llama_model_n_swa(self.raw.as_ptr()) }.max(0) as usize
    }

    pub fn vocabulary(&self) -> Result<Vocabulary, String> {
        let vocab = self.wrapper.vocab();
        let is_an_encoders =
            matches!(self.tokenizer_kind(), sys::LLAMA_VOCAB_TYPE_WPM | sys::LLAMA_VOCAB_TYPE_UGM);
        if !(self.keeps_text() || is_an_encoders && self.is_encoder()) {
            return Err("its tokenizer is neither BPE nor SentencePiece".into());
        }
        let tokens = vocab.tokens().map(|token| {
            let attributes = vocab.attr(token);
            let bytes = vocab.token_to_piece(token, true, None);
            let markup = LlamaTokenAttr::Control | LlamaTokenAttr::Unknown;
            // An unused token has no bytes, and is no more text than a control token is.
            let kind = if attributes.intersects(markup) || bytes.is_empty() {
                Kind::Control
            } else if attributes.contains(LlamaTokenAttr::UserDefined) {
                Kind::Added
            } else {
                Kind::Text
            };
            (bytes, kind)
        });
        let end_tokens = vocab.tokens().filter(|&token| vocab.is_eog(token));
        let end_tokens = end_tokens.filter_map(known).collect();
        Ok(Vocabulary::new(tokens, end_tokens).suppressing(self.suppressed_tokens()))
    }

    /// False for a tokenizer that by design drops case or accents, or has a token for the unknown.
    pub fn keeps_text(&self) -> bool {
        matches!(self.tokenizer_kind(), sys::LLAMA_VOCAB_TYPE_BPE | sys::LLAMA_VOCAB_TYPE_SPM)
    }

    pub fn has_berts_tokenizer(&self) -> bool {
        self.tokenizer_kind() == sys::LLAMA_VOCAB_TYPE_WPM
    }

    /// The settings of its tokenizer, if that is BERT's.
    pub fn word_piece(&self) -> Option<WordPiece> {
        let is_on = |name: &str, usual| {
            let value = self.metadata(&format!("tokenizer.ggml.normalizer.{name}"));
            value.map_or(usual, |value| value == "true")
        };
        let lowercases = is_on("lowercase", true);
        let unknown = self.metadata("tokenizer.ggml.unknown_token_id")?.parse().ok()?;
        (self.has_berts_tokenizer() && (unknown as usize) < self.vocabulary_size()).then(|| {
            WordPiece { lowercases, strips_accents: is_on("strip_accents", lowercases), unknown }
        })
    }

    /// The wrapper panics on all but two of these.
    fn tokenizer_kind(&self) -> sys::llama_vocab_type {
        // SAFETY: the model is loaded, and owns its vocabulary.
        unsafe { sys::llama_vocab_type(sys::llama_model_get_vocab(self.raw.as_ptr())) }
    }

    /// The tokens that the model wants before and after a text to embed.
    pub fn embedding_frame(&self) -> (Vec<Token>, Vec<Token>) {
        let tokens = self.wrapper.vocab().tokenize(b"", true, false);
        let mut before: Vec<_> = tokens.into_iter().filter_map(known).collect();
        let after = before.split_off(before.len().min(self.added_bos().iter().len()));
        (before, after)
    }

    /// RoBERTa's kind has one between two texts, beside the token that ends the first. BERT has none.
    pub fn pair_separator(&self) -> Option<Token> {
        // SAFETY: the model is loaded, and owns its vocabulary.
        let (is_wanted, token) = unsafe {
            let vocab = sys::llama_model_get_vocab(self.raw.as_ptr());
            (sys::llama_vocab_get_add_sep(vocab), sys::llama_vocab_sep(vocab))
        };
        known(LlamaToken(token)).filter(|_| is_wanted && !self.has_berts_tokenizer())
    }

    /// The token that the model wants before a text, if any.
    pub fn added_bos(&self) -> Option<Token> {
        let vocab = self.wrapper.vocab();
        known(vocab.bos()).filter(|_| vocab.should_add_bos())
    }

    pub fn bos_and_eos(&self) -> [Option<Token>; 2] {
        let vocab = self.wrapper.vocab();
        [vocab.bos(), vocab.eos()].map(known)
    }

    fn suppressed_tokens(&self) -> Vec<Token> {
        let mut count = 0;
        // SAFETY: the model is loaded, and owns the list, whose ids llama.cpp has checked.
        unsafe {
            let vocab = sys::llama_model_get_vocab(self.raw.as_ptr());
            let ids = sys::llama_vocab_get_suppress_tokens(vocab, &mut count);
            (0..count as usize).map(|index| *ids.add(index) as Token).collect()
        }
    }

    /// Only for `Tokenizer`, which checks the text first.
    pub fn tokenize(&self, text: &str, parse_control: bool) -> Vec<Token> {
        let vocab = self.wrapper.vocab();
        let tokens = vocab.tokenize(text.as_bytes(), false, parse_control);
        tokens.into_iter().filter_map(known).collect()
    }

    /// A key of the model's architecture.
    fn setting(&self, key: &str) -> Option<String> {
        self.metadata(&format!("{}.{key}", self.metadata("general.architecture")?))
    }

    fn metadata(&self, key: &str) -> Option<String> {
        self.wrapper.meta_val_str(key).ok()
    }
}

/// `None` without a GPU.
pub(super) fn free_gpu_memory() -> Option<usize> {
    let devices = llama_cpp_2::list_llama_ggml_backend_devices().into_iter();
    let gpus = devices.filter(|device| matches!(device.device_type, Gpu | IntegratedGpu));
    gpus.map(|gpu| gpu.memory_free).reduce(usize::saturating_add)
}

/// llama.cpp says -1 for no token.
fn known(token: LlamaToken) -> Option<Token> {
    token.0.try_into().ok()
}
